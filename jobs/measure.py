"""spark-submit [OPTIONS] jobs/measure.py --run-id ID [--workspace DIR]"""

import sys

from rulegen.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["stage", "measure"]
    sys.exit(main())
