"""Runs the `gradcheck` command from a checkout: `python cli.py --help`."""

from gradcheck.commands import main

if __name__ == "__main__":
    main()
