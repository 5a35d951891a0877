"""Lower the syntax tree of a C loop nest to its polyhedral model. Start at `nest.py`.

    statements.py, loops.py    walk the nest in order, and find each statement's iterations
    expressions.py             turns C expressions into `Expr` trees
    integers/                  turns integer expressions into isl functions, or bounds them
    memory/                    groups references into arrays, and builds the tests for overlap and alignment
    calls/                     proves called functions pure, and copies them for devices
    surroundings/              reads what the rest of the file means for the nest

All of them ask `syntax.py` about pycparser's nodes, and share one `state.py`.
"""
