"""Runs many seeds of the fault simulation: python -m benchmarks.fault_seeds --seeds 10000"""

import argparse
import logging
import sys
import time
import traceback
from collections import Counter

from streamgrad.learners.families import FAMILIES
from testbed.simulation.loop import simulate_loop
from testbed.simulation.world import simulate


def main() -> None:
    logging.disable(logging.WARNING)  # the simulated processes have much to warn of
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="replay one with --seeds 1")
    parser.add_argument("--family", choices=[*FAMILIES, "windows", "loop"], default="linear")
    options = parser.parse_args()
    happened: Counter[str] = Counter()
    failed, began_s = [], time.process_time()
    for seed in range(options.first, options.first + options.seeds):
        try:
            happened += (
                simulate_loop(seed) if options.family == "loop" else simulate(seed, options.family)
            )
        except Exception:
            failed.append(seed)
            print(f"seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
    for kind, count in sorted(happened.items()):
        print(f"{count:>10,}  {kind}")
    passed, spent_s = options.seeds - len(failed), time.process_time() - began_s
    print(f"{passed:,} of {options.seeds:,} seeds passed in {spent_s:.0f} CPU-seconds")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
