"""spark-submit [OPTIONS] jobs/apply.py CATALOGUE --output FILE [--workspace DIR]"""

import sys

from rulegen.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["apply"]
    sys.exit(main())
