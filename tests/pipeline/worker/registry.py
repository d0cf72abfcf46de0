"""A stand-in for Confluent's Schema Registry that knows one schema, and can be taken down."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.pipeline.worker.scenarios import SCHEMA, SCHEMA_ID


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.is_down = 0, False


class _Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        is_served = not self.server.is_down and self.path.startswith(f"/schemas/ids/{SCHEMA_ID}")
        self.send_response(200 if is_served else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(SCHEMA)} if is_served else {}).encode())

    def log_message(self, *_):
        pass
