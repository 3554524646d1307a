"""A fake Supervisor on loopback: its ingress, and its proxy to the core."""

import json
import select
import socket
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOOPBACK, INGRESS_ADDRESS = "127.0.0.1", "127.0.0.2"
INGRESS_PATH = "/api/hassio_ingress/a-token_1"


class SupervisorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/core/websocket":
            self.relay_websocket()
        elif self.path == "/services/mqtt" and self.server.broker:
            self.send_reply(200, [], json.dumps({"data": self.server.broker}).encode())
        elif self.path.startswith(INGRESS_PATH):
            self.forward_request()
        else:
            self.send_reply(400, [], b'{"result": "error"}')

    do_POST = do_GET

    def send_reply(self, status, headers, body):
        with suppress(ConnectionError):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | {"X-Ingress-Path": INGRESS_PATH}
        app = HTTPConnection(LOOPBACK, self.server.app_port, source_address=(INGRESS_ADDRESS, 0))
        with suppress(ConnectionError), closing(app):
            app.request(self.command, self.path.removeprefix(INGRESS_PATH), body, headers)
            reply = app.getresponse()
            self.send_reply(reply.status, reply.getheaders(), reply.read())

    def relay_websocket(self):
        lines = ["GET /api/websocket HTTP/1.1", *map(": ".join, self.headers.items()), "", ""]
        with suppress(OSError), socket.create_connection((LOOPBACK, self.server.core_port)) as core:
            core.sendall("\r\n".join(lines).encode())
            peers = {core: self.connection, self.connection: core}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(2**16):
                peers[source].sendall(data)


@contextmanager
def start_supervisor(core_port):
    with ThreadingHTTPServer((LOOPBACK, 0), SupervisorHandler) as server:
        server.core_port, server.app_port, server.broker = core_port, None, None
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
