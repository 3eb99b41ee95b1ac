"""Throughput, new tunnels a second, and memory, through each proxy."""

import contextlib
import os
import ssl
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from lab import HOST, Command, Lab
from table import OURS, in_turns, race, row, verdict

GIB = 1 << 30
PORTS = {"tls": 8443, "http": 8080}
SQUID_PORT, RELAY_PORT = 3128, 3129
NGINX = """daemon off; master_process off; pid {folder}/pid; events {{ worker_connections 4096; }}
http {{ access_log off; sendfile on; server {{ listen 127.0.0.1:8080 backlog=4096; root {folder}; }}
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder}; }}
"""
# As ours does, it checks the name and logs each tunnel.
SQUID = """http_port 127.0.0.1:{port}
acl origin dstdomain {host}
http_access allow CONNECT origin
http_access deny all
cache deny all
hosts_file {hosts}
dns_nameservers 127.0.0.1
access_log stdio:{folder}/access.log
cache_log {folder}/cache.log
pid_filename none
netdb_filename none
pinger_enable off
max_filedescriptors 4096
shutdown_lifetime 0 seconds
visible_hostname localhost
"""


def client_hello() -> bytes:
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname=HOST).do_handshake()
    return sent.read()


@contextlib.contextmanager
def origins(lab: Lab) -> Iterator[None]:
    (lab.clients / "hello.bin").write_bytes(client_hello())
    folder = lab.new("nginx")
    (folder / "100").write_bytes(b"x" * 100)
    with (folder / str(GIB)).open("wb") as large:
        large.writelines(b"x" * (1 << 20) for _ in range(1024))
        os.fsync(large.fileno())
    nginx: Command = ["nginx", "-e", "stderr", "-c", lab.write("nginx.conf", NGINX.format(folder=folder))]
    with lab.server(PORTS["http"], nginx), lab.server(PORTS["tls"], [lab.wire, "origin", str(PORTS["tls"])]):
        yield


def squid(lab: Lab) -> contextlib.AbstractContextManager[int]:
    folder = lab.new("squid")
    folder.chmod(0o777)
    settings = lab.write("squid.conf", SQUID.format(port=SQUID_PORT, host=HOST, hosts=lab.hosts, folder=folder))
    return lab.server(SQUID_PORT, ["squid", "-N", "-n", f"bench{os.getpid()}", "-f", settings])


def load(lab: Lab, work: str, kind: str, amount: int) -> Command:
    return [lab.wire, work, kind, f"{HOST}:{PORTS[kind]}", str(amount)]


def through(port: int, command: Command) -> Command:
    return ["env", f"https_proxy=http://127.0.0.1:{port}", *command]


def memory_mib(pid: int) -> float:
    """The proportional set size of a process and all beneath it, less the client."""
    process = Path(f"/proc/{pid}")
    try:
        name, sizes = (process / "comm").read_text(), (process / "smaps_rollup").read_text()
        children = [child for task in process.glob("task/*/children") for child in task.read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = int(sizes.split("Pss:")[1].split()[0]) / 1024
    return 0 if name == "wire\n" else own + sum(memory_mib(int(child)) for child in children)


def idle_and_added(lab: Lab, command: Command, proxy: int | None = None) -> tuple[float, float]:
    with lab.start(command) as process:
        lines = process.stdout or sys.exit("there is no output")
        idle, loaded = [memory_mib(proxy or process.pid) for line in lines if line in ("idle\n", "open\n")]
    return idle, loaded - idle


def measure_memory(lab: Lab) -> Iterator[str]:
    hold = load(lab, "hold", "tls", 1000)

    def fresh_squid() -> tuple[float, float]:
        with squid(lab) as pid:
            return idle_and_added(lab, through(SQUID_PORT, hold), pid)

    contenders = {
        OURS: lambda: idle_and_added(lab, lab.attempt(lab.small, hold)),
        "squid": fresh_squid,
        "sandbox-runtime": lambda: idle_and_added(lab, lab.sandbox_runtime(hold)),
    }
    pairs = in_turns(3, contenders)
    for index, (work, most) in enumerate([("Memory, idle", 25), ("Memory added by 1,000 open tunnels", 12)]):
        samples = {name: [pair[index] for pair in taken] for name, taken in pairs.items()}
        ours, *others = map(statistics.median, samples.values())
        standing = "; ".join(f"{ours / other:.2f}×" for other in others) + " as large"
        yield row(work, "MiB", samples, standing, verdict(f"{most} MiB", ours <= most))


def measure(lab: Lab) -> Iterator[str]:
    ways: dict[str, Callable[[Command], Command]] = {
        OURS: partial(lab.attempt, lab.small),
        "squid": partial(through, SQUID_PORT),
        "sandbox-runtime": lab.sandbox_runtime,
        "splice relay": partial(through, RELAY_PORT),
    }

    def sample(way: Callable[[Command], Command], command: Command) -> float:
        return float(lab.run(way(command)).result())

    def compare(command: Command) -> dict[str, list[float]]:
        contenders = {name: partial(sample, way, command) for name, way in ways.items()}
        # It takes ten times as long as the others, and is in no doubt.
        slow = {"sandbox-runtime": contenders.pop("sandbox-runtime")}
        return in_turns(11, contenders) | in_turns(2, slow)

    with origins(lab):
        with squid(lab), lab.server(RELAY_PORT, [lab.wire, "relay", str(RELAY_PORT)]):
            for kind in PORTS:
                samples = compare(load(lab, "download", kind, GIB))
                yield race(f"1 GiB through one {kind.upper()} tunnel", "MiB/s", samples, "squid", 1.3)
            for kind in PORTS:
                samples = compare(load(lab, "churn", kind, 1000))
                yield race(f"New {kind.upper()} tunnels, one request each", "/s", samples, "squid", 1.2)
        yield from measure_memory(lab)
