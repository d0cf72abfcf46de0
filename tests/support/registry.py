"""A stand-in for Confluent's Schema Registry, on loopback: the few routes that the tests need."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import urlsplit

import fastavro


class Registry:
    """Use as a context manager. Set `outage` to an HTTP status to have every request fail with it."""

    def __init__(self):
        self.entries, self.requests, self.outage = [], 0, None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, subject="records-value", **more):
        """Returns the schema's id."""
        version = 1 + sum(entry["subject"] == subject for entry in self.entries)
        entry = {"id": len(self.entries) + 1, "subject": subject, "version": version}
        self.entries.append({**entry, "schema": json.dumps(schema), **more})
        return entry["id"]

    def encoder(self, schema):
        """Registers the schema, and returns a function from a document to a message's value."""
        header, parsed = b"\0" + self.register(schema).to_bytes(4), fastavro.parse_schema(schema)

        def encode(document):
            fastavro.schemaless_writer(datum := BytesIO(), parsed, document)
            return header + datum.getvalue()

        return encode


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server.registry, urlsplit(self.path).path
        registry.requests += 1
        if registry.outage:
            return self._reply(registry.outage, {"error_code": registry.outage, "message": "not today"})
        for entry in registry.entries:
            routes = (
                f"/schemas/ids/{entry['id']}",
                f"/subjects/{entry['subject']}/versions/{entry['version']}",
            )
            if path in routes:
                return self._reply(200, entry)
        return self._reply(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = urlsplit(self.path).path.split("/")[2]
        self._reply(
            200,
            self.server.registry.entries[
                self.server.registry.register(json.loads(body["schema"]), subject) - 1
            ],
        )

    def _reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
