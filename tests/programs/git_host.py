"""A git host on the port that is its argument: real `git http-backend` and Git LFS's batch API, for ./host.

All but /public/ needs the token in ./token. Each request is logged to ./host-PORT.log, with whether it had a login.
While ./no-lfs exists, the LFS API is not found.
"""

import base64
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

PORT = int(sys.argv[1])
ROOT = Path("host").absolute()


def object_file(repository, oid):
    return ROOT / repository.lstrip("/") / "lfs/objects" / oid[:2] / oid[2:4] / oid


class Host(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        login = self.headers["Authorization"]
        with open(f"host-{PORT}.log", "a") as log:
            print(url.path, "login" if login else "anonymous", file=log)
        expected = "Basic " + base64.b64encode(f"x-access-token:{Path('token').read_text()}".encode()).decode()
        repository, is_lfs, rest = url.path.partition("/info/lfs/objects/")
        if login != expected and not url.path.startswith("/public/"):
            self.answer(401, headers=[("WWW-Authenticate", "Basic")])
        elif not is_lfs:
            self.git(url, body)
        elif Path("no-lfs").exists():
            self.answer(404)
        elif rest == "batch":
            self.batch(repository, json.loads(body))
        elif self.command == "PUT":
            object_file(repository, rest).parent.mkdir(parents=True, exist_ok=True)
            object_file(repository, rest).write_bytes(body)
            self.answer(200)
        else:
            self.answer(200, object_file(repository, rest).read_bytes())

    do_GET = do_POST = do_PUT = serve

    def batch(self, repository, request):
        operation = request["operation"]
        for item in request["objects"]:
            is_here = object_file(repository, item["oid"]).exists()
            if is_here == (operation == "download"):
                href = f"http://127.0.0.1:{PORT}{repository}/info/lfs/objects/{item['oid']}"
                item["actions"] = {operation: {"href": href}}
            elif not is_here:
                item["error"] = {"code": 404, "message": "Object does not exist"}
        reply = json.dumps({"objects": request["objects"]}).encode()
        self.answer(200, reply, [("Content-Type", "application/vnd.git-lfs+json")])

    def git(self, url, body):
        cgi = {"PATH_INFO": url.path, "QUERY_STRING": url.query, "REQUEST_METHOD": self.command, "REMOTE_USER": "t"}
        cgi |= {"CONTENT_TYPE": self.headers["Content-Type"] or "", "GIT_PROJECT_ROOT": str(ROOT)}
        cgi |= {"GIT_HTTP_EXPORT_ALL": "1", "PATH": os.environ["PATH"]}
        cgi |= {"GIT_PROTOCOL": self.headers["Git-Protocol"] or "", "HOME": str(ROOT)}
        output = subprocess.run(["git", "http-backend"], input=body, env=cgi, capture_output=True, check=False).stdout
        head, content = output.split(b"\r\n\r\n", 1)
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), content, headers.items())


# The runner may be another user than this server, and own its repositories.
(ROOT / ".gitconfig").write_text("[safe]\n\tdirectory = *\n")
ThreadingHTTPServer(("127.0.0.1", PORT), Host).serve_forever()
