"""`python -m strida`, the same program as `strida`."""

import sys

from strida._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
