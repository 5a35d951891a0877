"""Schedule tree in, source files out. isl builds the loops; decisions arrive as marks; templates only print."""
