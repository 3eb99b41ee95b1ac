"""Throughput and delay where the proxy opens TLS, judges each request, adds a credential and searches the reply."""

import json
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lab import HOST, Json, Lab
from table import OURS, in_turns, row, verdict

GIB = 1 << 30
PORT = 8443
CLOSED = "closed tunnel"
NGINX = """daemon off; master_process off; pid {folder}/pid; events {{}}
http {{ access_log off; keepalive_requests 100000; ssl_protocols TLSv1.3;
  server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key}; root {folder}; }}
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder}; }}
"""


def certify(lab: Lab) -> tuple[Path, Path]:
    """A certificate that is its own root, and its key."""
    certificate, key = lab.new("certificate") / "origin.pem", lab.new("key") / "origin.key"
    request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST}"
    extensions = f"-addext subjectAltName=DNS:{HOST} -addext basicConstraints=CA:FALSE"
    lab.run([*request.split(), *extensions.split(), "-out", certificate, "-keyout", key])
    return certificate, key


def measure(lab: Lab) -> Iterator[str]:
    folder = lab.new("nginx")
    (folder / "small").write_bytes(b"x" * 100)
    block = bytes(range(256)) * 4096
    with (folder / "large").open("wb") as large:
        large.writelines(block for _ in range(GIB // len(block)))
    certificate, key = certify(lab)
    settings = lab.write("nginx.conf", NGINX.format(folder=folder, port=PORT, certificate=certificate, key=key))

    environment = {"network_allow": [f"{HOST}:{PORT}"], "network_rules": {HOST: ["GET /small", "GET /large"]}}
    credential = {"host": f"{HOST}:{PORT}", "value": {"file": str(lab.write("token", "a-made-up-token"))}}
    opened = {
        "policy": {"baseline": str(lab.write("baseline.json", json.dumps({"environment": environment})))},
        "network": {"resolve": {f"{HOST}:{PORT}": f"127.0.0.1:{PORT}"}, "credentials": [credential]},
    }

    def compare(work: str, amount: int) -> dict[str, list[float]]:
        def sample(spec: Json) -> float:
            attempt = lab.attempt(lab.small, lab.client("https", work, HOST, PORT, amount), spec)
            return float(lab.run(["env", f"SSL_CERT_FILE={certificate}", *attempt]).result())

        return in_turns(7, {OURS: partial(sample, opened), CLOSED: partial(sample, {})})

    with lab.server(PORT, ["nginx", "-e", "stderr", "-c", settings]):
        samples = compare("download", GIB)
        ours, closed = (statistics.median(samples[name]) for name in (OURS, CLOSED))
        must = verdict("300 MiB/s", ours >= 300)
        yield row("1 GiB through one opened tunnel", "MiB/s", samples, f"{ours / closed:.2f}× as fast", must)

        samples = compare("requests", 1000)
        added = statistics.median(samples[OURS]) - statistics.median(samples[CLOSED])
        must = verdict("2 ms added", added <= 2000)
        yield row("A request on an opened connection", "µs", samples, f"{added / 1000:.2f} ms slower", must)
