import sys

from polygen.cli import main

sys.exit(main())
