"""Schedule tree in, schedule tree out: transformations, and each target's strategy."""
