"""What can be derived from a model: its dependences, and how to get rid of the false ones."""
