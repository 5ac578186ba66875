"""`python -m warpboard`."""

from warpboard.cli import main

if __name__ == "__main__":
    main()
