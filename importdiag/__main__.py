"""The `importdiag` command, and `python -m importdiag`."""

import sys

from importdiag.cli.own_libraries import use_own_libraries

use_own_libraries()

from importdiag.cli.main import main  # noqa: E402

if __name__ == "__main__":
    sys.exit(main())
