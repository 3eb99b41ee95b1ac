"""What every environment's image has to do. JERN_ENVIRONMENT names its entry in the catalog."""

import json
import os
import tempfile
import time
import unittest
from pathlib import Path

from engine import IMAGE, PATIENCE_S, engine, run

ENVIRONMENT = os.environ["JERN_ENVIRONMENT"]

# Each builds and runs a program that prints 42.
C = """echo '#include <stdio.h>
int main(void) { printf("%d", 6 * 7); }' > p.c; make -s p; ./p"""
PYTHON = "python3 -m venv ~/.venv; ~/.venv/bin/pip check >/dev/null; ~/.venv/bin/python -c 'print(6 * 7)'"
NODE = """echo '{"scripts": {"test": "node -p 6*7"}}' > package.json; npm test --silent"""
RUST = """cargo new -q p; cd p; echo 'fn main() { println!("{}", 6 * 7) }' > src/main.rs; cargo run -q"""
GO = """echo 'package main; import "fmt"; func main() { fmt.Println(6 * 7) }' > p.go; go run p.go"""
JAVA = """mvn --version >/dev/null; gradle --version >/dev/null
echo 'class P { public static void main(String[] a) { System.out.println(6 * 7); } }' > P.java; java P.java"""
DOTNET = """export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1; dotnet new console --no-restore --output p >/dev/null
cd p; echo 'Console.WriteLine(6 * 7);' > Program.cs; dotnet run -p:UseAppHost=false -p:NuGetAudit=false"""
PROGRAMS = {
    "python-node-native": [PYTHON, NODE, C],
    "python": [PYTHON, C],
    "node": [NODE, C],
    "rust": [RUST],
    "go": [GO],
    "java": [JAVA],
    "dotnet": [DOTNET],
}


class Image(unittest.TestCase):
    def setUp(self):
        self.repo = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.repo.joinpath("README").write_text("start\n")
        self.flags = f"--privileged --volume {self.repo}:/repo:ro"

    def test_it_has_the_tools_of_its_catalog_entry(self):
        catalog = {entry["name"]: entry["tools"] for entry in json.loads(run("", "env", "list", "--json"))}
        self.assertEqual(catalog.keys(), PROGRAMS.keys())
        self.assertEqual([tool for tool, version in catalog[ENVIRONMENT].items() if not version], [])

    def test_it_has_git_certificates_and_a_browser_and_every_layer_holds(self):
        checks = {check["name"]: check for check in json.loads(run("--privileged", "doctor", "--json"))["checks"]}
        self.assertEqual([check for check in checks.values() if check["status"] != "ok"], [])
        self.assertIn("chromium-headless-shell", checks["chromium"]["detail"])
        self.assertIn("BEGIN CERTIFICATE", run("--entrypoint cat", "/etc/ssl/certs/ca-certificates.crt"))

    def test_its_toolchains_work_confined(self):
        for program in PROGRAMS[ENVIRONMENT]:
            agent = ["sh", "-ec", f'test "$(set -e; cd /tmp; {program})" = 42']
            run(self.flags, "run", "/repo", "--env", ENVIRONMENT, "--no-setup", "--", *agent)

    def test_the_demo_succeeds(self):
        receipt = json.loads(run("--privileged", "demo", "--json"))
        self.assertEqual((receipt["outcome"], receipt["browser"]["screenshots"]), ("success", 2))

    def test_a_stopped_container_ends_interrupted_with_its_work_saved(self):
        agent = ["sh", "-c", "trap '' TERM; echo w > w.txt; echo $((6 * 7)) ready; sleep 600"]
        started = engine("run", "--detach", *self.flags.split(), IMAGE, "run", "/repo", "--json", "--", *agent)
        name = started.stdout.strip()
        self.addCleanup(engine, "rm", "--force", name)
        deadline = time.monotonic() + PATIENCE_S
        while "42 ready" not in (log := engine("logs", name).stderr):
            self.assertLess(time.monotonic(), deadline, log)
            time.sleep(0.1)

        engine("stop", "--time", "90", name)
        self.assertEqual(engine("wait", name).stdout, "130\n")
        receipt = json.loads(engine("logs", name).stdout)
        self.assertEqual((receipt["outcome"], receipt["reason"]), ("interrupted", "the runner received SIGTERM"))
        self.assertEqual([file["path"] for file in receipt["files"]["changed"]], ["w.txt"])
