"""A loopback HTTP server that records structured events, and Apprise's JSON and ntfy requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "T0pSecretT0ken"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        webhook = self.server.webhook
        request_body = self.rfile.read(int(self.headers["Content-Length"]))
        webhook.requests.append((dict(self.headers), request_body))
        payload = json.loads(request_body)
        webhook.on_post()
        status = webhook.get_status(payload)
        if status == 200:
            webhook.received.append(payload)
        # Real services can echo the secret path in an error response.
        body = json.dumps({"path": self.path}).encode()
        self.send_response(status)
        self.send_header("Location", "/redirected")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Webhook:
    def __init__(self):
        self.received, self.status, self.on_post = [], 200, lambda: None
        #: The headers and body of every request, including the rejected ones.
        self.requests = []
        self.get_status = lambda _payload: self.status
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.webhook = self
        self._server.handle_error = lambda *_: None  # A client that timed out has disconnected.
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.host}/hooks/{SECRET}"
        self.structured_url = f"webhook+http://{self.host}/hooks/{SECRET}"

    @property
    def titles(self):
        return [payload["title"] for payload in self.received]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
