"""spark-submit [OPTIONS] jobs/export.py FORMAT CATALOGUE --output FILE [--workspace DIR]"""

import sys

from rulegen.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["export"]
    sys.exit(main())
