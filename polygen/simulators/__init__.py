"""Stand-ins for accelerators: the vendors' interfaces, implemented for the machine at hand."""
