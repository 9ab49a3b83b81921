"""The part of a Schema Registry's REST API that serializers and readers use, on loopback."""

import json
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID


class MockRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.reads = 0
        self.failure = None  # (status, body) to answer everything with
        self.credentials = None
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, body):
        versions = [known for known in self.schemas if known["subject"] == subject]
        for known in versions:
            if known["schema"] == body["schema"]:
                return 200, known
        number = len(self.schemas) + 1
        ids = {"id": number, "guid": str(UUID(int=number)), "subject": subject, "version": len(versions) + 1}
        self.schemas.append(body | ids)
        return 200, self.schemas[-1]

    def read(self, path, compiled):
        self.reads += 1
        match path:
            case ["schemas", "types"]:
                return 200, ["AVRO", "JSON", "PROTOBUF"]
            case ["schemas", "ids" | "guids" as kind, key]:
                found = [known for known in self.schemas if str(known[kind[:-1]]) == key]
            case ["subjects", subject, "versions", version]:
                found = [s for s in self.schemas if (s["subject"], str(s["version"])) == (subject, version)]
            case _:
                return 404, {"error_code": 404, "message": "No such path"}
        if not found:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found[0].get("schemaType") == "PROTOBUF":
            return 200, found[0] if compiled else found[0] | {"schema": 'syntax = "proto3";'}
        return (500, {"error_code": 500, "message": "No such format"}) if compiled else (200, found[0])


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        registry, url = self.server, urlsplit(self.path)
        path = [unquote(part) for part in url.path.strip("/").split("/")]
        given = self.headers["Authorization"]
        if registry.credentials and given != f"Basic {b64encode(registry.credentials).decode()}":
            status, body = 401, {"error_code": 401, "message": f"Refused {given}"}
        elif registry.failure:
            status, body = registry.failure
        elif self.command == "POST":
            status, body = registry.register(
                path[1], json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
        else:
            status, body = registry.read(path, parse_qs(url.query).get("format") == ["serialized"])
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass
