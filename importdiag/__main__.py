import sys

from importdiag.cli.main import main

sys.exit(main())
