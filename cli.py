"""Runs the `gradcheck` command from a checkout: `python cli.py --help`."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036, as pip guards only an installed copy
        sys.stderr.write("Error: gradcheck needs Python 3.11 or later. Run it with one.\n")
        sys.exit(2)
    from gradcheck.commands import main

    main()
