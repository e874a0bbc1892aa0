"""spark-submit [OPTIONS] jobs/prepare.py --run-id ID [--workspace DIR]"""

import sys

from rulegen.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["stage", "prepare"]
    sys.exit(main())
