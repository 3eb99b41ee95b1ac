"""In a container that is not privileged, `doctor` names what is missing, and nothing else."""

import json
import re
import unittest

from engine import run

# Where an engine applies these, they refuse mounts whatever the capabilities.
NO_PROFILES = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt label=disable"


def remedy(flags):
    checks = json.loads(run(flags, "doctor", "--json", status=3))["checks"]
    (failed,) = [check for check in checks if check["status"] == "failed"]
    return failed["remedy"]


def lacked(flags):
    return re.findall(r"CAP_(\w+)", remedy(flags))


def only(capabilities):
    return " ".join([NO_PROFILES, "--cap-drop ALL", *(f"--cap-add {name}" for name in capabilities)])


class Privileges(unittest.TestCase):
    def test_a_default_container_lacks_two_capabilities(self):
        self.assertEqual(
            remedy(""),
            "This container lacks CAP_SYS_ADMIN, CAP_NET_ADMIN. "
            "Start it with --privileged, or with securityContext.privileged on Kubernetes",
        )
        self.assertEqual(run("", "demo", status=3), "")

    def test_the_capabilities_that_it_names_are_enough_and_it_misses_each_alone(self):
        needed = lacked(only([]))
        run(only(needed), "demo")
        for name in needed:
            self.assertEqual(lacked(only(set(needed) - {name})), [name])

    def test_root_without_a_cgroup_is_not_told_to_be_root(self):
        report = run(f"{NO_PROFILES} --cap-add SYS_ADMIN --cap-add NET_ADMIN", "doctor")
        self.assertRegex(report, r"warning +cgroups .*\n.*in a container, use --privileged")

    def test_an_ordinary_user_is_told_of_the_masks_and_profiles_and_of_no_capability(self):
        self.assertRegex(remedy("--user 54321"), "held back by a masked /proc and a seccomp profile")
        self.assertRegex(remedy(f"--user 54321 {NO_PROFILES}"), r"held back by a masked /proc\. ")
        run("--user 54321 --privileged", "doctor")
