"""A stand-in for the control plane on port 9300. It keeps each body in ./plane/ROUTE.

./faults.json lists, for a route, what its next requests meet: a status, "drop" or "stall".
"""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Plane(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        route, faults = self.path.rsplit("/", 1)[1], json.loads(Path("faults.json").read_text())
        act = faults[route].pop(0) if faults.get(route) else 200
        Path("faults.json").write_text(json.dumps(faults))
        if act in ("drop", "stall"):
            time.sleep(300 * (act == "stall"))
            return
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if act == 200:
            Path("plane", route).write_bytes(body)
            with open("plane/log", "a") as log:
                print(self.path, self.headers["Authorization"], self.headers["Content-Type"], file=log)
        self.send_response(act)
        self.end_headers()


Path("plane").mkdir()
ThreadingHTTPServer(("127.0.0.1", 9300), Plane).serve_forever()
