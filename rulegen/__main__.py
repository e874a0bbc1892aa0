"""The entry point of `python -m rulegen`."""

from rulegen.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
