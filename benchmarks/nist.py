"""Digits of NIST's certified regression coefficients that `--solver exact` meets.

Run: python -m benchmarks.nist FOLDER, where FOLDER has .dat files of NIST's Statistical Reference
Datasets for linear regression.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("streamgrad"))


def read_problem(path):
    """The certified coefficients by number, and rows of the label and one value for each."""
    header, _, data = path.read_text().rpartition("Data:")
    certified = {int(n): float(value) for n, value in re.findall(r"B(\d+) +(-?\d\S*) +\d", header)}
    rows = [list(map(Fraction, line.split())) for line in data.splitlines()[1:] if line.strip()]
    if len(rows[0]) == 2:  # a polynomial
        rows = [[y, *(x**power for power in range(1, max(certified) + 1))] for y, x in rows]
    return certified, [list(map(float, row)) for row in rows]


def digits_met(path, folder):
    certified, rows = read_problem(path)
    names = [f"x{number}" for number in range(1, len(rows[0]))]
    table, config, model = (folder / name for name in ("rows.csv", "config.toml", "model"))
    table.write_text("\n".join(",".join(map(str, row)) for row in [["y", *names], *rows]))
    config.write_text(
        f'label.field = "y"\nfeatures.linear = {json.dumps(names)}\nmodel.loss = "squared"\n'
    )
    flags = ["--solver", "exact", "--intercept" if 0 in certified else "--no-intercept"]
    trained = subprocess.run(
        [COMMAND, "train", table, "-c", config, "-o", model, *flags], capture_output=True, text=True
    )
    if trained.returncode:
        return trained.stderr.strip()
    found = json.loads(subprocess.check_output([COMMAND, "inspect", model, "--json"]))
    values = [found["intercept"], *(found["weights"][name] for name in names)]
    error = max(abs(values[number] / value - 1) for number, value in certified.items())
    return f"{-math.log10(max(error, 1e-15)):.1f} digits"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(parser.parse_args().folder.glob("*.dat")):
            print(f"{path.stem:10} {digits_met(path, Path(folder))}")


if __name__ == "__main__":
    main()
