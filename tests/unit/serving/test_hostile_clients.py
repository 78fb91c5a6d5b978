"""The server outlasts clients that stall or send too much, and no request makes it fail."""

import re
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from streamgrad.model.file import save_state
from testbed.learning import Learned, clicks, make_config
from tests.support.serving import Server

HEAD = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    config = make_config(numeric=["price"], categorical=["shop"])
    save_state(Learned(config, clicks(3000)).state, folder / "model")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))  # as in most shells
    running = Server(folder, "--model", folder / "model")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with running:
        yield running


def stall(exits, server, sent):
    host, port = server.address.split(":")
    client = exits.enter_context(socket.create_connection((host, int(port)), 30))
    with suppress(ConnectionError):  # if it has been turned away
        client.sendall(sent)
    return client


def test_stalled_and_oversized_requests_leave_the_probes_answering_in_little_memory(server):
    with ExitStack() as exits:
        first = stall(exits, server, HEAD % 100 + b"{")
        for _ in range(1050):
            stall(exits, server, b"POST /predict HTTP/1.1\r\nHo")
        for _ in range(150):
            stall(exits, server, HEAD % (4 << 20) + bytes((4 << 20) - 1))
        stall(exits, server, HEAD % (200 << 20) + bytes(200 << 20))
        assert server.send("/healthz")[0] == 200
        assert server.send("/predict", {"events": [{"price": 1}]})[0] == 200
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 400 << 10
        with pytest.raises(ConnectionError):  # at the time-out
            first.recv(1) or first.sendall(bytes(1 << 22))


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"http://{server.address}/openapi.json",
    ]
    flags = [
        "--checks=not_a_server_error",
        "--max-examples=25",
        "--seed=0",
        "--phases=coverage,fuzzing",
    ]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout[-3000:]
