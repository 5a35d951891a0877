"""Small pure transformations. Each takes a node and returns the node at the same place in a new tree."""
