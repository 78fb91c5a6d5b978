"""Runs `streamgrad serve`, and asks it things."""

import http.client
import json
import os
import re
import subprocess

from testbed.pipeline import COMMAND, wait_for


class Server:
    def __init__(self, folder, *arguments, token=None):
        self.log_path = folder / f"serve{id(self)}.log"
        environment = os.environ | ({"STREAMGRAD_TOKEN": token} if token else {})
        with self.log_path.open("w") as log:
            command = [COMMAND, "serve", "--port=0", *map(str, arguments)]
            self.process = subprocess.Popen(command, stderr=log, env=environment)

    def __enter__(self):
        def address():
            assert self.process.poll() is None, self.log_path.read_text()
            return re.search(r"http://(127\.0\.0\.1:\d+)", self.log_path.read_text())

        self.address = wait_for(address, 200)[1]
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log_path.read_text()

    def send(self, path, body=None, headers=None):
        """The status and the body: of a POST if there is a body, or else of a GET."""
        connection = http.client.HTTPConnection(self.address, timeout=120)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        is_json, text = response.headers["content-type"] == "application/json", response.read()
        connection.close()
        return response.status, json.loads(text) if is_json else text.decode()

    def ask(self, path, body=None):
        status, answer = self.send(path, body)
        assert status == 200, answer
        return answer
