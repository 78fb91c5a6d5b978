"""What running services tell their operator."""

import json
import signal
import socket
import subprocess

from streamgrad.kafka.broker import free_port
from streamgrad.kafka.logs import KafkaLog
from testbed.pipeline import COMMAND, wait_for
from tests.support.prometheus import get, scraped


def test_with_no_committed_offset_lag_is_what_is_really_left(pipeline):
    pipeline.publish([b"event"] * 1000, partitions=2)
    KafkaLog(pipeline.cluster, pipeline.name, "unused").trim(300)
    pipeline.start("worker", "--metrics-port", port := free_port())
    assert wait_for(lambda: scraped(port, "lag_events", "partition")) == {"0": 200, "1": 500}
    assert get(port, "/readyz")[0] == 200


def test_a_partition_that_moves_leaves_the_old_workers_metrics(pipeline):
    def partitions(port):
        names = ("partition_cost", "lag_events", "lag_seconds", "next_offset")
        first, *others = (set(scraped(port, name, "partition")) for name in names)
        return first if all(other == first for other in others) else set()

    pipeline.run("simulate", "shipping", "--events", 4000, "--partitions", 4)
    pipeline.start("reducer")
    pipeline.start("worker", "--metrics-port", old := free_port())
    wait_for(lambda: partitions(old) == set("0123"))
    pipeline.start("worker", "--metrics-port", new := free_port())
    moved = wait_for(lambda: len(ours := partitions(new)) == 2 and ours)
    wait_for(lambda: partitions(old) == set("0123") - moved)


def test_a_port_that_is_taken_gets_a_short_message(pipeline):
    pipeline.publish([b"event"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = pipeline.run("reducer", "--metrics-port", port, fails=True)
    assert f"cannot serve metrics on 127.0.0.1:{port}: Address already in use" in message


def test_json_logs_reach_the_workers_that_run_starts(pipeline):
    pipeline.publish([b"\x01not avro"] * 3000, partitions=1)
    logged = pipeline.run("--log-format", "json", "run", fails=True)
    errors = [line for line in map(json.loads, logged.splitlines()) if line["level"] == "error"]
    assert "events were rejected" in errors[0]["message"]
    assert errors[0]["pid"] != errors[-1]["pid"]


def test_watch_prints_a_line_at_a_time_to_a_pipe_and_ends_on_ctrl_c(pipeline):
    pipeline.publish([b"event"] * 10)
    command = [COMMAND, "status", "--watch", "--json", "--interval=0.1", "-c", pipeline.config_path]
    pipeline.services.append(watch := subprocess.Popen(command, stdout=subprocess.PIPE))
    assert json.loads(watch.stdout.readline())["lag"] == 10
    pipeline.publish([b"event"] * 5)
    wait_for(lambda: json.loads(watch.stdout.readline())["lag"] == 15)
    watch.send_signal(signal.SIGINT)
    watch.communicate()
    assert watch.returncode == 0
