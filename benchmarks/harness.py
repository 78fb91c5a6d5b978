"""What the benchmarks share: running commands, a throwaway broker, and printing tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

STREAMGRAD = str(Path(sys.executable).with_name("streamgrad"))
USAGE = ("CPU s", "wall s", "peak MB")  # the headings of `figures`


class Usage(NamedTuple):
    """Of a command and its children, from start to exit. Memory is the largest process's."""

    cpu_s: float
    wall_s: float
    peak_mb: float

    @classmethod
    def median(cls, runs):
        return cls(*map(statistics.median, zip(*runs, strict=True)))


def measure(*command, stdout=subprocess.DEVNULL):
    # A process inherits its parent's peak memory, so this file, which is small, starts it.
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, "-S", __file__, report.name, *map(str, command)]
        if subprocess.run(launcher, stdout=stdout).returncode:
            raise SystemExit(f"failed: {' '.join(map(str, command))}")
        return Usage(*map(float, report.read().split()))


def measure_json(*command):
    """Also gives the JSON that the command prints."""
    with tempfile.TemporaryFile() as output:
        usage = measure(*command, stdout=output)
        output.seek(0)
        return usage, json.load(output)


def _launch(report, *command):
    began_s = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    cpu_s, wall_s = usage.ru_utime + usage.ru_stime, time.perf_counter() - began_s
    Path(report).write_text(f"{cpu_s} {wall_s} {usage.ru_maxrss / 1024}")
    return os.waitstatus_to_exitcode(status)


def streamgrad(*arguments):
    command = [STREAMGRAD, "--quiet", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compare(contenders, repeats):
    """Medians, with the contenders taking turns so that all meet the same conditions."""
    runs = [[run() for run in contenders.values()] for _ in range(repeats)]
    return dict(zip(contenders, map(Usage.median, zip(*runs, strict=True)), strict=True))


def figures(usage):
    return f"{usage.cpu_s:.2f}", f"{usage.wall_s:.2f}", f"{usage.peak_mb:,.0f}"


def print_header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    sys.exit(_launch(*sys.argv[1:]))
