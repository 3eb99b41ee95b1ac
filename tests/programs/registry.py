"""The tests' package registries, on port 9300. It serves what lies in ./registry at the time of each request.

/pypi/   a simple index of the wheels in ./registry/pypi
/npm/    an npm registry of the tarballs in ./registry/npm
/crates/ a sparse index of the crates in ./registry/crates, which have no dependencies
Anything else is a plain file. Each request's path goes to ./registry.log.
"""

import base64
import functools
import hashlib
import json
import re
import tarfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

ROOT = Path("registry")


@functools.cache
def digest(path, algorithm):
    return hashlib.new(algorithm, path.read_bytes())


@functools.cache
def manifest_of(tarball):
    """`npm pack` leaves it beside the large ones, which are slow to search."""
    beside = tarball.resolve().with_suffix(".json")
    if beside.exists():
        return json.loads(beside.read_text())
    with tarfile.open(tarball) as archive:
        return json.load(archive.extractfile("package/package.json"))


def wheel_index(name):
    def normal(text):
        return re.sub(r"[-_.]+", "-", text).lower()

    wheels = [wheel for wheel in (ROOT / "pypi").iterdir() if normal(wheel.name.split("-")[0]) == normal(name)]
    links = [f'<a href="/pypi/{w.name}#sha256={digest(w, "sha256").hexdigest()}">{w.name}</a>' for w in wheels]
    return links and "<!DOCTYPE html><html><body>" + "\n".join(links) + "</body></html>"


def tarballs_of(name):
    found = [(manifest_of(tarball), tarball) for tarball in sorted((ROOT / "npm").glob("*.tgz"))]
    return {manifest["version"].lstrip("v"): tarball for manifest, tarball in found if manifest["name"] == name}


def packument(name, host):
    versions = {}
    for version, tarball in tarballs_of(name).items():
        dist = {
            "tarball": f"http://{host}/npm/{name}/-/{name.split('/')[-1]}-{version}.tgz",
            "shasum": digest(tarball, "sha1").hexdigest(),
            "integrity": "sha512-" + base64.b64encode(digest(tarball, "sha512").digest()).decode(),
        }
        versions[version] = {**manifest_of(tarball), "version": version, "dist": dist}
    times = dict.fromkeys(versions, "2020-01-01T00:00:00.000Z")
    latest = {"latest": list(versions)[-1]} if versions else None
    return latest and json.dumps({"name": name, "dist-tags": latest, "versions": versions, "time": times})


def crate_index(name):
    def line(crate):
        version, checksum = crate.stem.removeprefix(f"{name}-"), digest(crate, "sha256").hexdigest()
        return json.dumps({"name": name, "vers": version, "deps": [], "cksum": checksum, "features": {}})

    return "\n".join(map(line, sorted((ROOT / "crates").glob(f"{name}-*.crate"))))


class Registry(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, body, kind="application/json"):
        body = body.encode() if isinstance(body, str) else body or b""
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, host = unquote(self.path), self.headers["Host"]
        with open("registry.log", "a") as log:
            print(path, file=log)
        if found := re.fullmatch(r"/pypi/([^/]+)/", path):
            self.answer(wheel_index(found[1]), "text/html")
        elif found := re.fullmatch(r"/npm/(.+)/-/.+?-(\d[^-]*)\.tgz", path):
            tarball = tarballs_of(found[1]).get(found[2])
            self.answer(tarball and tarball.read_bytes(), "application/octet-stream")
        elif path.startswith("/npm/"):
            self.answer(packument(path.removeprefix("/npm/"), host))
        elif path == "/crates/config.json":
            self.answer(json.dumps({"dl": f"http://{host}/crates/{{crate}}-{{version}}.crate"}))
        elif path.startswith("/crates/") and not path.endswith(".crate"):
            self.answer(crate_index(path.rsplit("/", 1)[1]))
        else:
            super().do_GET()


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


Server(("127.0.0.1", 9300), functools.partial(Registry, directory=ROOT)).serve_forever()
