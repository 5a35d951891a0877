"""Lower the syntax tree of a C loop nest to its polyhedral model. Start at `nest.py`.

    rewriting/                 first leaves only assignments, `if` and `for`: it inlines calls and removes jumps
    statements.py, loops.py    walk the nest in order, and find each statement's iterations
    inner_loops.py             describes a loop that runs inside a statement, because data ends it
    induction.py               puts running indices in closed form
    expressions.py             turns C expressions into `Expr` trees
    integers/                  turns integer expressions into isl functions, or bounds them
    memory/                    groups references into arrays, and builds the tests for overlap and alignment
    calls/                     proves called functions pure, copies them for devices, and reads summaries
    surroundings/              reads what the rest of the file means for the nest

All of them ask `syntax.py` about pycparser's nodes, and share one `state.py`.
"""
