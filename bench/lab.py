"""The folder in which a benchmark runs, and the ways to start the runner and its peers there."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "origin.test"
PATIENCE_S = 1800
Json = dict[str, Any]
Command = list[str | Path]


@dataclass
class Ran:
    output: str
    seconds: float
    began: float

    def result(self) -> Any:
        """What a client printed after the word `result`."""
        lines = self.output.splitlines()
        return json.loads(next(line for line in lines if line.startswith("result ")).removeprefix("result "))


class Lab:
    def __init__(self, folder: Path, build: Path, peers: Path) -> None:
        self.folder, self.made, self.programs = folder, 0, (build, peers)
        self.released = build.parent / "released/jern-runner"
        self.runner, self.peers = build / "jern-runner", peers / "node_modules/.bin"
        folder.chmod(0o755)
        # The one folder that every sandbox is shown.
        self.clients = Path(shutil.copytree(Path(__file__).parent / "clients", folder / "clients"))
        self.wire = Path(shutil.copy(build / "examples/wire", self.clients))
        node = Path(shutil.which("node") or sys.exit("Node.js is not on PATH.")).parent
        self.env = {"PATH": f"/usr/bin:/bin:/usr/sbin:{node}", "LANG": "C.UTF-8", "GATEWAY_KEY": "a-made-up-key"}
        self.env |= {"HOME": str(self.new("home")), "TMPDIR": str(self.new("tmp"))}
        # For the peers that can be told an address in no other way. The mount namespace is our own.
        self.hosts = self.write("hosts", f"127.0.0.1 localhost {HOST}\n")
        self.run(["mount", "--bind", self.hosts, "/etc/hosts"])
        self.small = self.repository(10)

    @contextmanager
    def in_memory(self) -> Iterator["Lab"]:
        """Another lab, with no disk beneath it."""
        folder = self.new("memory")
        self.run(["mount", "-t", "tmpfs", "-o", "size=12g,nr_inodes=0", "none", folder])
        try:
            yield Lab(folder, *self.programs)
        finally:
            self.run(["umount", "/etc/hosts", folder])

    def new(self, kind: str) -> Path:
        self.made += 1
        folder = self.folder / f"{kind}{self.made}"
        folder.mkdir()
        return folder

    def write(self, name: str, text: str) -> Path:
        file = self.new("file") / name
        file.write_text(text)
        return file

    def client(self, name: str, *arguments: object) -> Command:
        return ["/usr/bin/python3", "-B", self.clients / f"{name}.py", *map(str, arguments)]

    def repository(self, files: int) -> Path:
        """Small text files, 20 to a folder, in one packed commit."""
        repo = self.new("repo")
        for number in range(files):
            file = repo / f"src/part{number // 400}/module{number // 20}/file{number}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"line of file {number}\n" * 50)
        git: Command = ["git", "-C", repo, "-c", "user.name=b", "-c", "user.email=b@b.test", "-c", "gc.auto=0"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"], ["repack", "-adq", "--window=0"]):
            self.run([*git, *step])
        return repo

    def attempt(self, repo: Path, agent: Command, spec: Json | None = None) -> Command:
        """The runner, under a baseline that has a blast radius."""
        baseline = {
            "allow": ["shell", "pack:edit", "mcp__jern__fetch_page", "mcp__jern__browser_*"],
            "edits_within": ["src"],
            "max_files_edited": 100,
            "environment": {"network_allow": [f"{HOST}:8080", f"{HOST}:8443"]},
        }
        whole = {
            "agent": {"command": list(map(str, agent)), "read_only": [str(self.clients)]},
            "policy": {"baseline": str(self.write("baseline.json", json.dumps(baseline)))},
            "network": {"resolve": {f"{HOST}:{port}": f"127.0.0.1:{port}" for port in (8080, 8443)}},
        }
        file = self.write("spec.json", json.dumps(whole | (spec or {})))
        return [self.runner, "run", repo, "--spec", file, "--out", file.with_name("out")]

    def sandbox_runtime(self, command: Command) -> Command:
        settings = {
            "network": {"allowedDomains": [HOST, "127.0.0.1:8080", "127.0.0.1:8443"], "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        }
        return [self.peers / "srt", "--settings", self.write("srt.json", json.dumps(settings)), *command]

    def start(self, command: Command) -> subprocess.Popen[str]:
        # Within the small repository, once there is one: sandbox-runtime looks through the folder that it is in.
        return subprocess.Popen(
            command,
            cwd=getattr(self, "small", self.folder),
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, command: Command) -> Ran:
        began = time.monotonic()
        process = self.start(command)
        # A time-out of `communicate` would have it poll, and so blur the time.
        limit = threading.Timer(PATIENCE_S, process.terminate)
        limit.start()
        output = process.communicate()[0]
        seconds = time.monotonic() - began
        limit.cancel()
        if process.returncode != 0:
            sys.exit(f"{command} exited with {process.returncode}:\n{output[-3000:]}")
        return Ran(output, seconds, began)

    @contextmanager
    def server(self, port: int, command: Command) -> Iterator[int]:
        """Yields its pid, once it listens."""
        process = self.start(command)
        try:
            for _ in range(1000):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None:
                    sys.exit(f"{command} ended:\n{process.communicate()[0]}")
                time.sleep(0.02)
            yield process.pid
        finally:
            process.terminate()
            process.communicate(timeout=60)
