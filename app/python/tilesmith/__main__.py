"""The `tilesmith` command of a wheel, which becomes the bundled program."""

import os
import signal
import sys

from ._program import PROGRAM


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["tilesmith", *sys.argv[1:]])


if __name__ == "__main__":
    main()
