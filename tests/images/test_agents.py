"""In an image of deploy/agents.Containerfile, each preset does a task against the scripted model."""

import json
import tempfile
import unittest
from pathlib import Path

from engine import IMAGE, ROOT, engine

MODELS = {"claude": "claude-sonnet-4-5", "codex": "gpt-5", "opencode": "anthropic/claude-sonnet-4-5"}
TURNS = [["write_file", {"path": "hello.txt", "content": "hello\n"}], "I wrote it."]
# The model has to share the container's loopback.
ATTEMPT = """python3 /programs/model.py 2>model.log &
until (: </dev/tcp/127.0.0.1/9100) 2>/dev/null; do kill -0 $!; sleep 0.1; done
jern-runner run --json --spec spec.json"""


class Agents(unittest.TestCase):
    def attempt(self, preset: str, model: str) -> str:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        spec = {
            "task": "Write hello.txt",
            "repo": {"source": "repo"},
            "agent": {"preset": preset, "model": model},
            "gateway": {"url": "http://127.0.0.1:9100", "key": {"file": "key"}},
        }
        (folder / "repo").mkdir()
        (folder / "repo/README").write_text("start\n")
        (folder / "key").write_text("canary-key\n")
        (folder / "turns.json").write_text(json.dumps(TURNS))
        (folder / "spec.json").write_text(json.dumps(spec))
        flags = f"--privileged --volume {folder}:/attempt --volume {ROOT}/tests/programs:/programs:ro --workdir /attempt"
        return engine("run", "--rm", *flags.split(), "--entrypoint", "bash", IMAGE, "-ec", ATTEMPT).stdout

    def test_each_preset_makes_its_change_through_the_runners_tools(self) -> None:
        for preset, model in MODELS.items():
            with self.subTest(preset):
                receipt = json.loads(self.attempt(preset, model))
                self.assertEqual((receipt["outcome"], receipt["model"]["calls"]), ("success", len(TURNS)))
                self.assertEqual([file["path"] for file in receipt["files"]["changed"]], ["hello.txt"])
