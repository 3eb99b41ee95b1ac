"""A relay from port 9600 to the port that is its first argument, for HTTP with a Content-Length.

While ./rate exists, it reads that many bytes of a body a second. While ./forbidden exists, a request whose first line
holds that text gets S3's 403. The first that holds the text of ./ignored gets a 204, and is not passed on.
"""

import contextlib
import http.client
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Relay(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def read_body(self) -> bytes:
        body, length = b"", int(self.headers["Content-Length"] or 0)
        while len(body) < length and (chunk := self.rfile.read(min(8192, length - len(body)))):
            body += chunk
            if Path("rate").exists():
                time.sleep(len(chunk) / int(Path("rate").read_text()))
        return body

    def serve(self) -> None:
        body = self.read_body()
        if Path("forbidden").exists() and Path("forbidden").read_text() in self.requestline:
            status, content = 403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
            headers = [("Content-Length", str(len(content)))]
        elif Path("ignored").exists() and Path("ignored").read_text() in self.requestline:
            Path("ignored").unlink()
            status, headers, content = 204, [], b""
        else:
            server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
            server.request(self.command, self.path, body, dict(self.headers))
            answer = server.getresponse()
            status, headers, content = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        # A client that wants no more than the status may have left.
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


relay = ThreadingHTTPServer(("127.0.0.1", 9600), Relay)
# A slow link holds little.
relay.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
relay.serve_forever()
