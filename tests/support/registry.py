"""A small schema registry of our own, which follows the published REST API of Confluent's."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest


class Registry(ThreadingHTTPServer):
    """While `failure` is an HTTP status, every request gets that, as from a proxy."""

    def __init__(self, first_id=1):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects = {}, {}
        self.user_info = self.failure = None
        self.failed_requests = 0
        self._first_id = first_id

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, subject, schema, references=(), kind="AVRO"):
        """Give the frame of the schema's id."""
        listed = [{"name": name, "subject": name, "version": 1} for name in references]
        body = {"schema": json.dumps(schema), "references": listed, "schemaType": kind}
        return b"\0" + self._register(subject, body)["id"].to_bytes(4)

    def answer(self, method, path, body):
        match method, path:
            case "GET", ["schemas", "ids" | "guids" as kind, name]:
                found = [s for s in self.schemas.values() if str(s[kind[:-1]]) == name]
                return found[0] if found else 40403
            case "POST", ["subjects", subject, "versions"]:
                return self._register(subject, body)
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return 40401
            case "GET", ["subjects", subject, "versions"]:
                return [version["version"] for version in self.subjects[subject]]
            case "GET", ["subjects", subject, "versions", number]:
                versions = self.subjects[subject]
                found = [v for v in versions if number in ("latest", str(v["version"]))]
                return found[-1] if found else 40402
            case "POST", ["subjects", subject]:
                return self._find(self.subjects[subject], body) or 40403
        return 404

    def _register(self, subject, body):
        if not (schema := self._find(self.schemas.values(), body)):
            number = self._first_id + len(self.schemas)
            schema = self.schemas[number] = body | {
                "id": number,
                "guid": str(uuid.UUID(int=number)),
            }
        versions = self.subjects.setdefault(subject, [])
        if not self._find(versions, body):
            versions.append(schema | {"subject": subject, "version": len(versions) + 1})
        return {"id": schema["id"], "guid": schema["guid"]}

    @staticmethod
    def _find(schemas, body):
        def meaning(stored):
            text = stored["schema"]
            return text if stored.get("schemaType") == "PROTOBUF" else json.loads(text)

        return next((found for found in schemas if meaning(found) == meaning(body)), None)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, size = self.server, int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size) or "null")
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if server.failure:
            server.failed_requests += 1
            return self.send_error(server.failure)
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        is_allowed = server.user_info in (None, given.decode())
        answer, status = server.answer(self.command, path, body) if is_allowed else 40101, 200
        if isinstance(answer, int):
            answer, status = {"error_code": answer, "message": "no"}, int(str(answer)[:3])
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        return self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with Registry() as server:
        yield server
