"""python -m smolforge"""

import os
import sys

if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # a project's own click.py must not run on the host
    del sys.path[0]

from smolforge.cli import main

main()
