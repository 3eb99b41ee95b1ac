"""The installed package on a whole machine, with systemd, cgroup v2 and AppArmor. `make test-vm` boots it."""

import json
import subprocess
import time
import unittest
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
USER = ["setpriv", "--reuid=1000", "--regid=1000", "--init-groups"]
USER += ["env", "HOME=/home/tester", "XDG_RUNTIME_DIR=/run/user/1000"]
SCOPE = ["systemd-run", "--quiet", "--scope", "--property=Delegate=yes"]
# Each way to start the runner, and what then bounds memory.
WAYS = {
    "root, beside other processes": ([], "watchdog"),
    "root, in a scope": (SCOPE, "cgroup v2"),
    "a user, beside other processes": (USER, "watchdog"),
    "a user, in a scope": ([*USER, *SCOPE, "--user"], "cgroup v2"),
    "pid 1 of a container": (["podman", "run", "--rm", "--privileged", "--network=none", "--rootfs", "/mnt"], "cgroup v2"),
}
GROW = "import time\nheld = []\nfor _ in range({}): held.append(b'x' * 10**7); time.sleep(0.05)"
FORK = "import os, time\ntry:\n  for _ in range({}): os.fork() or time.sleep(300)\nexcept OSError: pass"


def setUpModule():
    prepare = """dpkg --install ./*.deb; systemctl start user@1000; mount --bind / /mnt
        mkdir /srv/repo; echo +memory +pids > /sys/fs/cgroup/cgroup.subtree_control"""
    subprocess.run(["sh", "-ec", prepare], check=True)
    Path("/srv/spec.json").write_text(json.dumps({"limits": {"memory_mb": 150, "pids": 40}}))


def attempt(way, program):
    return [*way, "jern-runner", "run", "/srv/repo", "--spec", "/srv/spec.json", "--json", "--", "python3", "-uc", program]


def receipt(command):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout)


def within(cgroup):
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', cgroup / "cgroup.procs"]


class Machine(unittest.TestCase):
    def test_the_bounds_hold_however_the_runner_is_started(self):
        cases = [(GROW.format(5), []), (GROW.format(60), ["memory"]), (FORK.format(200), ["processes"])]
        for name, (way, by) in WAYS.items():
            for program, hit in cases:
                with self.subTest(name, hit=hit):
                    sandbox = receipt(attempt(way, program))["sandbox"]
                    self.assertEqual((sandbox["memory_mb"]["by"], sandbox["bounds_hit"]), (by, hit))

    def test_a_kill_for_a_bound_further_up_is_not_laid_to_ours(self):
        ran = receipt(attempt([*SCOPE, "--property=MemoryMax=100M", "--property=OOMPolicy=continue"], GROW.format(60)))
        self.assertEqual((ran["outcome"], ran["sandbox"]["bounds_hit"]), ("failure", []))

    def test_a_killed_runners_cgroup_can_be_used_again_and_is_left_as_it_was(self):
        cgroup = CGROUPS / "used-again"
        cgroup.mkdir()
        waiting = attempt(within(cgroup), "import time; print('ready'); time.sleep(300)")
        with subprocess.Popen(waiting, stderr=subprocess.PIPE, text=True) as runner:
            self.assertTrue(any(line.strip() == "ready" for line in runner.stderr))
            runner.kill()
        deadline = time.monotonic() + 60
        while "populated 1" in (cgroup / "cgroup.events").read_text() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.assertEqual(receipt(attempt(within(cgroup), ""))["sandbox"]["memory_mb"]["by"], "cgroup v2")
        self.assertEqual([child for child in cgroup.iterdir() if child.is_dir()], [])

    def test_the_demo_passes_rootless_under_the_packages_apparmor_profile(self):
        self.assertIn("jern-runner (unconfined)", Path("/sys/kernel/security/apparmor/profiles").read_text())
        self.assertEqual(receipt([*USER, "jern-runner", "demo", "--json"])["outcome"], "success")
