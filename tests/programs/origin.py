"""The tests' origin: HTTP on 9000, HTTPS on 9443, and on 9007 an echo that speaks first.

On 9000 it also plays an upstream proxy. It serves ./www, and logs to ./origin.log.
"""

import gzip
import socket
import socketserver
import ssl
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

RELEASED = threading.Event()


def pump(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


class Web(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        with open("origin.log", "a") as log:
            print(self.headers["Host"], self.command, self.path, file=log)

    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/after-end":
            self.answer(b"end after %d bytes" % len(self.rfile.read()))
        elif url.path == "/headers":
            self.answer(str(self.headers).encode())
        elif url.path == "/redirect":
            self.answer(b"", 302, Location=url.query, Set_Cookie="seen=1")
        elif url.path == "/latin":
            page = "<title>t</title><script>hidden()</script><h1>Café</h1><p>a &amp; b</p>"
            self.answer(page.encode("latin-1"), Content_Type="text/html; charset=iso-8859-1")
        elif url.path == "/bomb":
            self.answer(gzip.compress(b"a" * 100_000_000), Content_Encoding="gzip")
        elif url.path == "/empty":
            self.answer(b"", 204)
        elif url.path == "/attachment":
            self.answer(b"data", Content_Disposition="attachment; filename=got.bin")
        elif url.path == "/slow":
            time.sleep(float(url.query))
            self.answer(b"late answer")
        elif url.path == "/held":
            RELEASED.wait()
            self.answer(b"released")
        elif url.path == "/release":
            RELEASED.set()
            self.answer(b"")
        elif url.path == "/chunks":
            for piece in ["HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Enc", "oding: chunked\r\n\r\n1", "1170;a=b\r\n"]:
                self.wfile.write(piece.encode())
                time.sleep(0.02)
            self.wfile.write(b"z" * 70_000 + b"\r\n1\r\nz\r\n0\r\nSum: 1\r\n\r\n")
        elif url.path == "/until-close":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nzz")
            self.close_connection = True
        elif url.path == "/drip":
            self.answer(b"", Content_Length=int(url.query))
            for _ in range(int(url.query)):
                self.wfile.write(b".")
                time.sleep(0.1)
        elif url.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            pump(self.connection, self.connection)
        else:
            self.path = url.path
            super().do_GET()

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        while self.headers["Transfer-Encoding"] and (line := self.rfile.readline()):
            length = int(line, 16)
            size += len(self.rfile.read(length + 2)) - 2
            if length == 0:
                break
        if self.path.endswith("/after-end"):
            self.rfile.read()
        self.answer(f"got {size}".encode())

    def do_CONNECT(self):
        self.answer(b"")
        target = socket.create_connection(("127.0.0.1", 9443))
        threading.Thread(target=pump, args=(target, self.connection), daemon=True).start()
        pump(self.connection, target)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"hi\n")
        pump(self.request, self.request)


class Server(ThreadingHTTPServer):
    request_queue_size = 2048

    def handle_error(self, *_):
        pass


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
secure = Server(("127.0.0.1", 9443), partial(Web, directory="www"))
secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
for server in (secure, Server(("127.0.0.1", 9007), Echo)):
    threading.Thread(target=server.serve_forever, daemon=True).start()
Server(("127.0.0.1", 9000), partial(Web, directory="www")).serve_forever()
