"""C in, polyhedral model out: statements, domains, accesses and dependences."""
