"""Lets `python -m segcert` stand for `segcert`."""

import sys

from segcert.cli import main

if __name__ == "__main__":
    sys.exit(main())
