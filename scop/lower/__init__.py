"""From the syntax tree of a C loop nest to its polyhedral model."""
