"""Native Vowpal Wabbit's command lines. Run as a module, this is `vw --onethread`."""

import sys
from typing import NamedTuple


class Vowpal(NamedTuple):
    """By default it parses on a second thread, which takes less wall time but more CPU time."""

    default: tuple
    one_thread: tuple

    @classmethod
    def of(cls, program=None):
        if program:
            return cls((program,), (program, "--onethread"))
        # The main wheel has no way to run on one thread; its makers' other wheel has.
        return cls((sys.executable, "-m", "vowpalwabbit"), (sys.executable, "-m", __spec__.name))


def add_option(parser):
    parser.add_argument(
        "--vw", type=Vowpal.of, default=Vowpal.of(), help="a vw program, in place of the wheels'"
    )


if __name__ == "__main__":
    from vowpal_wabbit_next import run_cli_driver

    run_cli_driver(sys.argv[1:], onethread=True)
