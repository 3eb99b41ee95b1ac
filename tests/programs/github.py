"""A stand-in for GitHub on port 9200: real `git http-backend` behind a token, and the API for o/r.

Every API request is checked against GitHub's OpenAPI description, whose path is the argument, and logged
to ./github.jsonl. ./faults.json lists, for a method and a path, what the next such requests meet: the name
of a fault, or a status and a body. ./answers.json replaces what a method and a path are answered with.
"""

import base64
import json
import os
import re
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from jsonschema import Draft4Validator

DESCRIPTION = json.loads(Path(sys.argv[1]).read_text())
PULLS = []
ISSUE = {"number": 7, "title": "Wrong", "state": "open", "body": "It is off.", "user": {"login": "reporter"}}
CHECK = {"id": 5, "name": "build", "conclusion": "failure", "output": {"title": "Red"}}


def fault_in(method, path, query, body):
    for template, operations in DESCRIPTION["paths"].items():
        if method in operations and re.fullmatch(re.sub(r"{.*?}", "[^/]+", template), path):
            shared = DESCRIPTION["components"]["parameters"]
            listed = operations[method].get("parameters", [])
            names = {shared.get(item.get("$ref", "").split("/")[-1], item)["name"] for item in listed}
            content = operations[method].get("requestBody", {}).get("content")
            schema = content["application/json"]["schema"] if content else {"type": "null"}
            faults = [error.message for error in Draft4Validator(DESCRIPTION | schema).iter_errors(body)]
            known = {key for form in schema.get("oneOf", [schema]) for key in form.get("properties", {})}
            faults += set(query) - names | set(body or {}) - known
            faults += ["the description is too long"] * (len((body or {}).get("description", "")) > 140)
            return faults + [text[:9] for text in strings(body) if len(text.encode()) > 65535] or None
    return "no such route"


def strings(value):
    if isinstance(value, dict):
        return [text for inner in value.values() for text in strings(inner)]
    return [value] if isinstance(value, str) else []


class GitHub(BaseHTTPRequestHandler):
    not_before = 0

    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        token = Path("token").read_text()
        if url.path == "/log":
            self.answer(200, b"x" * 100_000 + f"token: {self.headers['Authorization']}".encode())
        elif url.path == "/artifact" and not self.headers["Authorization"]:
            self.answer(200, Path("artifact.zip").read_bytes())
        elif url.path.startswith("/api/v3"):
            self.api(url.path.removeprefix("/api/v3"), parse_qs(url.query), json.loads(body or "null"), token)
        elif self.headers["Authorization"] == "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode():
            self.git(url, body)
        else:
            self.answer(401, b"")

    do_GET = do_POST = do_PATCH = serve

    def git(self, url, body):
        if Path("stall").exists():
            Path("stalled").touch()
            time.sleep(300)
        cgi = {"PATH_INFO": url.path, "QUERY_STRING": url.query, "REQUEST_METHOD": self.command, "REMOTE_USER": "t"}
        cgi |= {"CONTENT_TYPE": self.headers["Content-Type"] or "", "GIT_PROJECT_ROOT": os.getcwd()}
        cgi |= {"GIT_HTTP_EXPORT_ALL": "1", "PATH": os.environ["PATH"]}
        output = subprocess.run(["git", "http-backend"], input=body, env=cgi, capture_output=True, check=True).stdout
        head, content = output.split(b"\r\n\r\n", 1)
        self.answer(200, content, [line.split(": ", 1) for line in head.decode().splitlines()])

    def api(self, path, query, body, token):
        fault = fault_in(self.command.lower(), path, query, body)
        route = f"{self.command} {path.removeprefix('/repos/o/r/')}"
        if route == "POST check-runs" and not Path("one-token").exists():
            token = "checks-canary"
        if self.headers["Authorization"] != f"Bearer {token}":
            fault = "the wrong token"
        if time.time() < GitHub.not_before:
            fault = "it did not wait"
        with open("github.jsonl", "a") as log:
            print(json.dumps({"method": self.command, "path": path, "body": body, "fault": fault}), file=log)
        faults = json.loads(Path("faults.json").read_text())
        act = faults[route].pop(0) if faults.get(route) else None
        Path("faults.json").write_text(json.dumps(faults))
        if act == "limit":
            GitHub.not_before = time.time() + 1
            self.answer(403, {"message": "rate limit"}, [("Retry-After", 1)])
        elif act == "secondary":
            GitHub.not_before = time.time() + 60
            self.answer(403, {"message": "You have exceeded a secondary rate limit."})
        elif isinstance(act, list):
            self.answer(*act)
        elif act == "forbid":
            self.answer(403, {"message": "not for you"})
        else:
            reply = self.reply(route, query, body)
            self.answer(*((502, {}) if act == "lose" else reply))

    def reply(self, route, query, body):
        if route == "POST pulls":
            repository = {"full_name": body.get("head_repo", "o/r")}
            head = {"ref": body["head"].split(":")[-1], "sha": "abc", "repo": repository}
            made = {"number": 1, "head": head, "draft": body.get("draft", False), "html_url": "https://docs.test/pull/1"}
            PULLS.append(ISSUE | made)
        if route in (given := json.loads(Path("answers.json").read_text())):
            return 200, given[route]
        if route.startswith("POST statuses/"):
            return 201, body | {"id": 9}
        if route == "GET issues" and "page" not in query:
            link = '<http://127.0.0.1:9200/api/v3/repos/o/r/issues?page=2>; rel="next"'
            return 200, [ISSUE | {"number": 1, "title": "A pull", "pull_request": {}}], [("Link", link)]
        if route.endswith("/zip"):
            return 302, b"", [("Location", "http://127.0.0.1:9200/artifact")]
        if route.endswith("/logs"):
            return 302, b"", [("Location", "http://127.0.0.1:9200/log")]
        answers = {
            "GET pulls": PULLS,
            "GET issues": [ISSUE],
            "GET issues/7": ISSUE,
            "GET issues/7/comments": [{"body": "Still off.", "user": {"login": "another"}}],
            "GET commits/abc/check-runs": {"check_runs": [CHECK]},
            "GET check-runs/5": CHECK,
            "POST check-runs": CHECK,
        } | dict.fromkeys(["POST pulls", "PATCH pulls/1", "GET pulls/1"], PULLS and PULLS[0])
        return 200, answers.get(route, [])


HTTPServer(("127.0.0.1", 9200), GitHub).serve_forever()
