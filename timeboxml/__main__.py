"""`python -m timeboxml`."""

import sys

from timeboxml.cli.main import main

sys.exit(main())
