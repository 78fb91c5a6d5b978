"""Fuzz the decoders, and keep the corpus and every finding in FOLDER.

atheris follows the branches of the kernels run as Python. Each input that it tries also goes to a
second process, which runs the compiled kernels with bounds checks on. The two take turns.
"""

import argparse
import hashlib
import importlib
import json
import os
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

MAX_INPUT_BYTES = 600
WORDS = r"""
    "a": "b": "c": "d": {"a": [[[[[[[[ true false null NaN -Infinity \ud83d \ude00 \u00e9 \" "x"
    "schema": "payload": "items": "scale": e308 e-324 9223372036854775808 9007199254740993 UTC
    2024-02-29 T23:59:60 .123456789 +05:30 yes none #N/A
    "after": "value": "string": "$date": "S": "a.B": pm Sept st
"""


def failure(run, data):
    """The last lines of the traceback, if the input fails."""
    try:
        run(data)
    except Exception:
        return traceback.format_exc(limit=-3)
    return ""


def serve_compiled(target):
    run = importlib.import_module(f"tests.fuzz.{target}").run
    for line in sys.stdin:
        print(failure(run, bytes.fromhex(line)).encode().hex(), flush=True)


def fuzz(folder, seconds, target):
    import atheris

    from tests.fuzz import plain

    plain.install()
    with atheris.instrument_imports(include=["streamgrad"], enable_loader_override=False):
        module = importlib.import_module(f"tests.fuzz.{target}")
    run, seeds = module.run, module.seeds
    warnings.simplefilter("ignore", RuntimeWarning)  # numpy's, for integers that are meant to wrap

    corpus, findings = folder / "corpus", folder / "findings"
    for made in (corpus, findings):
        made.mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    checked = {"NUMBA_BOUNDSCHECK": "1"}
    compiled = subprocess.Popen(
        [sys.executable, "-m", "tests.fuzz", str(folder), "--compiled", f"--target={target}"],
        env=os.environ | checked,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    seen = set()

    def try_input(data):
        print(data.hex(), file=compiled.stdin, flush=True)
        answer = compiled.stdout.readline()
        assert answer, "the compiled kernels crashed"
        faults = {"compiled": bytes.fromhex(answer).decode(), "plain": failure(run, data)}
        for how, fault in faults.items():
            place = (how, *(line for line in fault.splitlines() if "File " in line))
            if fault and place not in seen:  # one of a kind, so that a run goes on past it
                seen.add(place)
                (path := findings / hashlib.sha1(data).hexdigest()).write_bytes(data)
                print(f"FINDING ({how}) {path}\n{fault}", file=sys.stderr, flush=True)

    flags = {"max_total_time": seconds, "max_len": MAX_INPUT_BYTES, "print_final_stats": 1}
    (folder / "words").write_text("".join(f"{json.dumps(word)}\n" for word in WORDS.split()))
    # Compiling makes some first inputs slow.
    flags |= {"artifact_prefix": f"{findings}/", "dict": folder / "words", "report_slow_units": 900}
    atheris.Setup([sys.argv[0], str(corpus), *(f"-{k}={v}" for k, v in flags.items())], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--seconds", type=int, default=3600)
    parser.add_argument("--compiled", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "--target", choices=["targets", "protobuf", "expressions"], default="targets"
    )
    arguments = parser.parse_args()
    if arguments.compiled:
        serve_compiled(arguments.target)
    else:
        fuzz(arguments.folder, arguments.seconds, arguments.target)
