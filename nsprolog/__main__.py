"""Runs the command line as ``python -m nsprolog``."""

from nsprolog.cli import main

if __name__ == "__main__":
    main()
