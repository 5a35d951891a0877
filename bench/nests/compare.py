"""Time generated loop nests against their input. Run it with --help, or see docs/guide/nests.md."""

import sys

from nestbench.cli import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
