"""A 2018-style submission, which ingests by itself: run.py INPUT OUTPUT [--total-budget SECONDS]"""

import os
import sys

if __name__ == "__main__":
    # Nothing above this check may need a newer Python than 2.7.
    if sys.version_info < (3, 9):
        sys.exit("timeboxml needs Python 3.9 or newer; use the image codalab/codalab-legacy:py312")

    from pathlib import Path

    from timeboxml.challenge.programs import own_command_program

    sys.exit(own_command_program(sys.argv[1:], Path(os.path.abspath(__file__)).parent))
