"""The bound on memory under cgroup v2 and systemd, from each kind of place that a runner is started in.

These tests log users in and start units, so they run only on the emulated machine of `make test-kernels`.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

CGROUPS = Path("/sys/fs/cgroup")
USER = "tester"
# Each of these takes a shell script as its last argument.
LOGIN = ["runuser", "--login", USER, "--command"]
ROOT_LOGIN = ["runuser", "--login", "root", "--command"]
# The shell stays beside the runner, since it has more to do afterwards.
RUN = "jern-runner run --spec spec.json --out out; echo status $?"
# Memory that is in no process and no scratch folder. The watchdog does not see it, so only a hard bound stops it.
HOARD = "import os\nfile = os.memfd_create('hoard')\nfor _ in range(100): os.write(file, bytes(10**6))"
WAIT = "echo ready; until [ -e go ]; do sleep 0.1; done"


def service(*properties: str) -> list[str]:
    settings = [f"--property={setting}" for setting in ("OOMPolicy=continue", *properties)]
    return ["systemd-run", "--quiet", "--wait", "--pipe", "--collect", "--expand-environment=no", *settings, "bash", "-c"]


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


def runners_cgroups() -> list[Path]:
    """Those that a runner made. A scope is systemd's to remove."""
    folders = [Path(folder) for folder, _, _ in os.walk(CGROUPS)]
    made = [folder for folder in folders if folder.name.startswith(("jern-runner-", "sandbox-keeper"))]
    return [folder for folder in made if folder.suffix != ".scope"]


class Cgroups(unittest.TestCase):
    def setUp(self) -> None:
        self.assertEqual(Path("/etc/hostname").read_text(), "machine\n", "run these with make test-kernels")
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.folder.chmod(0o777)
        (self.folder / "repo").mkdir()
        (self.folder / "repo/hoard.py").write_text(HOARD)

    def start(self, place: list[str], script: str, agent: str = "true") -> subprocess.Popen[str]:
        spec = {
            "repo": {"source": "repo"},
            "environment": {"setup": ""},
            "limits": {"memory_mb": 60},
            "agent": {"command": ["bash", "-c", f"cat /proc/self/cgroup; {agent}"]},
        }
        (self.folder / "spec.json").write_text(json.dumps(spec))
        script = f"cd {self.folder}; export TMPDIR=$PWD JERN_CHROMIUM=none; {script}"
        return subprocess.Popen(
            [*place, script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def receipt(self, output: str, out: str = "out") -> Any:
        self.assertTrue((self.folder / out / "receipt.json").exists(), output)
        return json.loads((self.folder / out / "receipt.json").read_text())

    def wait_for_agent(self, out: str = "out") -> None:
        log = self.folder / out / "agent.log"
        wait_until("the agent is ready", lambda: log.exists() and "ready" in log.read_text())

    def release_agent(self) -> None:
        """Ends the first agent's WAIT."""
        shell = subprocess.check_output(["pgrep", "--oldest", "--full", "^bash -c cat /proc/self/cgroup"], text=True)
        Path(f"/proc/{int(shell)}/cwd/go").touch()

    def assert_killed_at_the_bound(self, output: str, beneath: str, out: str = "out") -> None:
        receipt = self.receipt(output, out)
        sandbox = receipt["sandbox"]
        self.assertEqual((sandbox["memory_mb"]["by"], sandbox["pids"]["by"]), ("cgroup v2", "cgroup v2"), output)
        self.assertEqual(sandbox["bounds_hit"], ["memory"])
        self.assertIn("killed at the memory bound", receipt["reason"])
        self.assertRegex((self.folder / out / "agent.log").read_text(), rf"^0::{beneath}/jern-runner-[^/]+\n")

    def assert_hard(self, place: list[str], script: str, beneath: str) -> str:
        output = self.start(place, script, "python3 hoard.py").communicate()[0]
        self.assert_killed_at_the_bound(output, beneath)
        self.assertEqual(runners_cgroups(), [])
        return output

    def assert_sampled(self, place: list[str], before: str, *words: str) -> None:
        output = self.start(place, f"{before}; jern-runner doctor; {RUN}", "python3 hoard.py").communicate()[0]
        self.assertEqual(self.receipt(output)["sandbox"]["memory_mb"]["by"], "watchdog")
        for part in ("status 0", "warning  cgroups", "is no hard bound", *words):
            self.assertIn(part, output)

    def test_a_users_login_shell_gets_a_hard_bound(self) -> None:
        output = self.assert_hard(LOGIN, f"cat /proc/self/cgroup; jern-runner doctor; {RUN}", r"\S+/user@\d+\.service")
        self.assertRegex(output, r"0::\S+/session-\w+\.scope\n")
        self.assertIn("ok       cgroups     processes are bounded by cgroup v2, and memory by cgroup v2", output)

    def test_a_desktop_terminal_gets_a_hard_bound(self) -> None:
        self.assert_hard(LOGIN, f"systemd-run --user --scope bash -c {shlex.quote(RUN)}", r"\S+/app\.slice")

    def test_roots_login_shell_gets_a_hard_bound(self) -> None:
        self.assert_hard(ROOT_LOGIN, RUN, r"/user\.slice/user-0\.slice")

    def test_a_delegated_service_holds_its_sandbox(self) -> None:
        place = service(f"User={USER}", "Delegate=yes", "MemoryMax=1G")
        self.assert_hard(place, "exec jern-runner run --spec spec.json --out out", r"/system\.slice/[^/]+\.service")

    def test_a_users_service_that_is_not_delegated_is_told_the_remedy(self) -> None:
        self.assert_sampled(service(f"User={USER}"), "true", "not delegated", "Delegate=yes")

    def test_a_login_without_a_bus_is_told_the_remedy(self) -> None:
        self.assert_sampled(LOGIN, "unset XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS", "systemd", "dbus-user-session")

    def test_a_services_own_limit_is_not_escaped(self) -> None:
        self.assert_sampled(service("MemoryMax=1G"), "true", "its memory.max must hold", "Delegate=yes")

    def test_the_bound_outlasts_a_reload_of_systemd(self) -> None:
        runner = self.start(service(), "exec jern-runner run --spec spec.json --out out", f"{WAIT}; python3 hoard.py")
        self.wait_for_agent()
        subprocess.run(["systemctl", "daemon-reload"], check=True)
        self.release_agent()
        self.assert_killed_at_the_bound(runner.communicate()[0], r"/system\.slice")

    def container(self) -> list[str]:
        """A cgroup that is the top of all that its processes see, as a privileged container's is."""
        mount = 'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec bash -c "$0"'
        return [*service("Delegate=yes")[:-2], "unshare", "--cgroup", "--mount", "bash", "-c", mount]

    def test_a_containers_shell_steps_aside_and_back(self) -> None:
        after = "echo back in $(cat /proc/self/cgroup) with $(wc -c </sys/fs/cgroup/cgroup.subtree_control)"
        self.assertIn("back in 0::/ with 0\n", self.assert_hard(self.container(), f"{RUN}; {after}", ""))

    def test_a_runner_that_ends_leaves_anothers_bound_in_force(self) -> None:
        second = "until [ -e second ]; do sleep 0.1; done; jern-runner run repo --no-setup --out other -- true"
        script = f"({RUN}) & {second}; touch ended; wait; echo back in $(cat /proc/self/cgroup)"
        runners = self.start(self.container(), script, f"{WAIT}; python3 hoard.py")
        self.wait_for_agent()
        (self.folder / "second").touch()
        wait_until("the second runner ends", (self.folder / "ended").exists)
        self.release_agent()
        output = runners.communicate()[0]
        self.assert_killed_at_the_bound(output, "")
        self.assertEqual(self.receipt(output, "other")["sandbox"]["memory_mb"]["by"], "cgroup v2")
        self.assertIn("back in 0::/\n", output)

    def kill_the_runner(self) -> None:
        self.wait_for_agent()
        self.assertNotEqual(runners_cgroups(), [])
        os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)
        wait_until("its sandbox's cgroup has gone", lambda: all("keeper" in it.name for it in runners_cgroups()))

    def test_a_runner_that_is_killed_in_a_login_leaves_no_cgroup(self) -> None:
        shell = self.start(LOGIN, "jern-runner run --spec spec.json --out out & echo $! >pid; wait", WAIT)
        self.kill_the_runner()
        shell.communicate()

    def test_a_killed_runners_container_serves_the_next(self) -> None:
        first = "jern-runner run --spec spec.json --out out & echo $! >pid; wait"
        second = "until [ -e second ]; do sleep 0.1; done; jern-runner run repo --no-setup --out other -- true"
        shell = self.start(self.container(), f"{first}; {second}; echo back in $(cat /proc/self/cgroup)", WAIT)
        self.kill_the_runner()
        (self.folder / "second").touch()
        output = shell.communicate()[0]
        self.assertEqual(self.receipt(output, "other")["sandbox"]["memory_mb"]["by"], "cgroup v2")
        self.assertIn("back in 0::/\n", output)
