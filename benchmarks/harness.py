"""What the benchmarks share: running commands, a throwaway broker, and printing tables."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

STREAMGRAD = str(Path(sys.executable).with_name("streamgrad"))


class Usage(NamedTuple):
    """Of a command and its children, from start to exit. Memory is the largest process's."""

    cpu_s: float
    wall_s: float
    peak_mb: float

    @classmethod
    def median(cls, runs):
        return cls(*map(statistics.median, zip(*runs, strict=True)))


def measure(*command, stdout=subprocess.DEVNULL):
    began_s = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=stdout)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return Usage(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - began_s, usage.ru_maxrss / 1024
    )


def streamgrad(*arguments):
    command = [STREAMGRAD, "--quiet", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def print_header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
