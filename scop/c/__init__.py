"""Reading a C file: preprocessing, finding statements and declarations, and mapping them back to its bytes."""
