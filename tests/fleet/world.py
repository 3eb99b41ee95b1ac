"""A folder and some servers, for the tests of one class. `scripts/test-fleet` gives them their namespaces."""

import os
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEPLOY = HERE.parent.parent / "deploy"
PATIENCE_S = 300


class World(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("there is a network here; run these tests with `make test-fleet`")
        # Nomad mounts on parts of it, so the script removes it, once the namespaces have ended.
        cls.folder = Path(tempfile.mkdtemp())
        cls.env = {"PATH": os.environ["PATH"], "HOME": str(cls.folder)}
        cls.servers = {}

    @classmethod
    def tearDownClass(cls):
        # The kernel counts each time that a program of this namespace asks for an address with no route.
        names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
        count = int(values[names.index("OutNoRoutes")])
        assert count == 0, f"something sought another machine, {count} times"

    @classmethod
    def attempt(cls, script, stdin=""):
        """Runs a shell script in the folder, whatever comes of it."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.run(
            command,
            input=stdin,
            cwd=cls.folder,
            env=cls.env,
            text=True,
            capture_output=True,
            timeout=PATIENCE_S,
            check=False,
        )

    @classmethod
    def sh(cls, script, stdin=""):
        """The output of a shell script that has to succeed."""
        result = cls.attempt(script, stdin)
        assert result.returncode == 0, f"{script}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    @classmethod
    def serve(cls, command, ready):
        """Starts a server, and waits until the script `ready` succeeds. It is ended with the class."""
        name, *_ = words = command.split()
        with (cls.folder / f"{name}.log").open("w") as log:
            server = subprocess.Popen(words, cwd=cls.folder, env=cls.env, stdout=log, stderr=log)
        cls.servers[name] = server
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.kill)
        cls.wait_until(f"{name} is ready", lambda: cls.attempt(ready).returncode == 0)

    @classmethod
    def wait_until(cls, what, condition):
        """Returns the first true value of `condition`."""
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            dead = [name for name, server in cls.servers.items() if server.poll() is not None]
            if dead or time.monotonic() > deadline:
                logs = "\n".join((cls.folder / f"{name}.log").read_text()[-4000:] for name in dead or cls.servers)
                raise AssertionError(f"gave up waiting until {what}\n{logs}")
            time.sleep(0.2)
        return value
