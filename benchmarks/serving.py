"""The cost of one prediction, in Python beside peers and over HTTP beside an empty handler."""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil
import pyarrow as pa

import streamgrad
from benchmarks.clicks import CATEGORIES, COUNTS, FEATURES, click_batches
from benchmarks.shapes import CLICKS
from streamgrad.config import parse_config
from streamgrad.kafka.broker import HOST, free_port
from streamgrad.model.file import save_state
from streamgrad.monitoring.http import listen, server_of
from streamgrad.producers.simulators.search import Search, search_config
from testbed.learning import Learned, make_config

ROUNDS = 7


async def empty_handler(scope, receive, send):
    headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"{}"})


def compare_in_process(model, batch):
    import vowpalwabbit
    from river import linear_model, preprocessing
    from river.compose import SelectType

    rows, lines = batch.to_pylist(), [line.strip() for line in CLICKS.vowpal_lines(batch)]
    events = [{k: v for k, v in row.items() if v is not None and k != "y"} for row in rows]

    def as_line(event):
        counts = " ".join([f"{n}:{event[k]}" for n, k in enumerate(COUNTS) if k in event])
        return f"|i {counts} |c " + " ".join([k + event[k] for k in CATEGORIES if k in event])

    def one_hot(event):
        return {f"{k}={v}" if k[0] == "C" else k: 1 if k[0] == "C" else v for k, v in event.items()}

    vowpal = vowpalwabbit.Workspace("--quiet -b 22 --loss_function logistic --link logistic")
    bare = linear_model.LogisticRegression()
    piped = (SelectType(int) | preprocessing.StandardScaler()) + (
        SelectType(str) | preprocessing.FeatureHasher(n_features=1 << 22)
    ) | linear_model.LogisticRegression()
    for row, event, line in zip(rows, events, lines, strict=True):
        vowpal.learn(line)
        bare.learn_one(one_hot(event), row["y"])
        piped.learn_one(event, row["y"])
    contenders = {
        "streamgrad, from a dict": (model.predict_one, events),
        "Vowpal Wabbit, from a dict": (lambda event: vowpal.predict(as_line(event)), events),
        "Vowpal Wabbit, its line made beforehand": (vowpal.predict, list(map(as_line, events))),
        "River, with its scaler and hasher": (piped.predict_proba_one, events),
        "River, unscaled, one-hot by hand": (lambda e: bare.predict_proba_one(one_hot(e)), events),
        "River, one-hot beforehand": (bare.predict_proba_one, list(map(one_hot, events))),
    }
    taken = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (predict, inputs) in contenders.items():
            once = timeit.Timer(
                lambda p=predict, i=inputs: list(map(p, i)), timer=time.process_time
            )
            taken[name].append(once.timeit(1) / len(inputs))
    ours = min(taken["streamgrad, from a dict"])
    for name, times in taken.items():
        print(f"{name:42}{1e6 * min(times):7.1f} us   ours is {ours / min(times):.2f} of it")


@contextmanager
def server(*arguments):
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", *arguments, f"--port={port}"]) as process:
        try:
            while process.poll() is None:
                try:
                    connection = socket.create_connection((HOST, port))
                    break
                except ConnectionRefusedError:
                    time.sleep(0.1)
            else:
                raise SystemExit("the server did not start")
            with connection:
                yield psutil.Process(process.pid), connection
        finally:
            process.terminate()


def time_requests(process, connection, path, request, count):
    """The server's CPU time and the round trip, each for one request."""
    body = json.dumps(request, separators=(",", ":")).encode()
    message = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    before_s, began_s = sum(process.cpu_times()[:2]), time.perf_counter()
    for _ in range(count):
        connection.sendall(message + body)
        reply = connection.recv(65536)
        while not reply.endswith(b"}"):
            reply += connection.recv(65536)
    trip_s = (time.perf_counter() - began_s) / count
    if not reply.startswith(b"HTTP/1.1 200"):
        raise SystemExit(reply.decode())
    return (sum(process.cpu_times()[:2]) - before_s) / count, trip_s


def compare_over_http(folder, click, search_rows, count):
    context = {key: search_rows[0][key] for key in ("query", "segment")}
    phones = [{key: row[key] for key in ("phone", "title", "price")} for row in search_rows[:100]]
    with ExitStack() as stack:
        empty = stack.enter_context(server("benchmarks.serving", "--empty"))
        clicks, search = (
            stack.enter_context(server("streamgrad", "-q", "serve", f"--model={folder / name}"))
            for name in ("clicks", "search")
        )
        cases = {
            "empty handler": (*empty, "/", {"events": [click]}),
            "predict, 39 fields": (*clicks, "/predict", {"events": [click]}),
            "predict, a phone": (*search, "/predict", {"events": [context | phones[0]]}),
            "rank 100 phones": (*search, "/rank", {"context": context, "candidates": phones}),
        }
        rounds = [
            {name: time_requests(*c, count) for name, c in cases.items()} for _ in range(ROUNDS)
        ]
    for at, measure in enumerate(("server's CPU time", "round trip")):
        taken = {name: median(times[name][at] for times in rounds) for name in cases}
        print(f"{measure}: " + "; ".join(f"{name} {1e6 * s:.0f} us" for name, s in taken.items()))
        rate = taken["empty handler"] / taken["predict, 39 fields"]
        ranking = taken["rank 100 phones"] / taken["predict, a phone"]
        print(f"  predict has {rate:.0%} of the empty rate; rank takes {ranking:.1f}x a prediction")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000, help="a round; 0 to skip HTTP")
    parser.add_argument("--events", type=int, default=2000, help="0 to skip the peers")
    parser.add_argument("--empty", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.empty:
        return server_of(empty_handler).run([listen(HOST, options.port)])
    clicks = next(click_batches(max(options.events, 2000)))
    search_rows = pa.Table.from_batches(Search().events(5000)).to_pylist()
    with tempfile.TemporaryDirectory() as name:
        folder, config = Path(name), make_config(model={"bits": 22}, **FEATURES)
        save_state(Learned(config, clicks.to_pylist()).state, folder / "clicks")
        config = parse_config(search_config("search", ""))
        save_state(Learned(config, search_rows).state, folder / "search")
        if options.events:
            compare_in_process(streamgrad.load(folder / "clicks"), clicks[: options.events])
        if options.requests:
            compare_over_http(folder, clicks[:1].to_pylist()[0], search_rows, options.requests)
    return None


if __name__ == "__main__":
    main()
