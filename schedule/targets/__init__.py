"""One strategy for each kind of machine: a short composition of transformations."""
