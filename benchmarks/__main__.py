"""Runs every benchmark in turn. Each is also a module of its own, with flags for its size."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

SELF_CONTAINED = [
    "speed",
    "commands",
    "scaling",
    "framing",
    "publishing",
    "solvers",
    "serving",
    "freshness",
    "join",
    "metrics",
    "shift",
    "decisions",
    "challengers",
    "estimators",
    "scoring",
    "fraud",
    "computing",
]
ON_PUBLIC_DATA = [
    "learning {}/streams",
    "learning {}/streams --checks",
    "learning {}/labels",
    "merging {}/streams --shuffle --family linear",
    "merging {}/streams --shuffle",
    "backlog {}/streams --only adult california elec2 flights",
    "served {}/streams --only elec2 flights",
    "newsgroups {}/streams/newsgroups.csv.gz",
    "nist {}/nist",
    "raw_data {}/raw",
]
FAULTS = ["endurance kills", "endurance resume", "endurance soak", "fault_seeds"]
FAULTS += ["endurance kills --family network", "fault_seeds --family network --seeds 1000"]
FAULTS += ["endurance kills --windows --kills 20", "fault_seeds --family windows --seeds 2000"]
FAULTS += ["fault_seeds --family loop --seeds 5000"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="the public data that docs/reference/benchmarks.md lists"
    )
    data = parser.parse_args().data
    failed = []
    for line in SELF_CONTAINED + (ON_PUBLIC_DATA if data else []) + FAULTS:
        name, *arguments = (word.format(data) for word in line.split())
        print(f"\n## {' '.join([name, *arguments])}", flush=True)
        began_s = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(name)
        print(f"\nTook {(time.monotonic() - began_s) / 60:.1f} minutes.", flush=True)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
