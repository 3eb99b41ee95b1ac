"""The receipt's tokens, against the counters of a real llama.cpp server. Run it as `make test-model`."""

import json
import os
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path
from typing import Any

TOOLS = Path(os.environ["JERN_MODEL_TOOLS"])
URL = "http://127.0.0.1:9100"
KEY = "canary-model-key"
START_TIME_S = 180
QUESTION = [{"role": "user", "content": "Name three rivers of Europe."}]
# The second call finds the first one's prompt in the server's cache.
AGENT = 'for n in 1 2; do curl -sfN -H "Authorization: Bearer $OPENAI_API_KEY" "$OPENAI_BASE_URL/$1" -d "$2" || exit; done'


def get(path: str) -> str:
    request = urllib.request.Request(URL + path, headers={"Authorization": f"Bearer {KEY}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return str(response.read().decode())


def counters() -> tuple[int, int]:
    """The tokens that the server has read, less those from its cache, and those that it has written."""
    values = dict(line.split() for line in get("/metrics").splitlines() if not line.startswith("#"))
    return int(values["llamacpp:prompt_tokens_total"]), int(values["llamacpp:tokens_predicted_total"])


def setUpModule() -> None:
    options = f"--host 127.0.0.1 --port 9100 --api-key {KEY} --metrics --ctx-size 2048 --parallel 1 --threads 1 --offline"
    program = [str(TOOLS / "conda/bin/llama-server"), "--model", str(TOOLS / "model.gguf"), *options.split()]
    log = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())) / "log"
    with log.open("w") as output:
        server = unittest.enterModuleContext(subprocess.Popen(program, stdout=output, stderr=output))
    unittest.addModuleCleanup(server.kill)
    deadline = time.monotonic() + START_TIME_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            get("/health")
            return
        except OSError:
            time.sleep(0.1)
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")


class Metering(unittest.TestCase):
    def attempt(self, route: str, request: dict[str, Any]) -> Path:
        """Returns the evidence of an attempt that sends the request twice."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "repo").mkdir()
        spec = {
            "agent": {"command": ["sh", "-c", AGENT, "-", route, json.dumps(request)], "model": "small"},
            "gateway": {"url": URL, "key": {"env": "MODEL_KEY"}},
        }
        (folder / "spec.json").write_text(json.dumps(spec))
        run = [os.environ["JERN_RUNNER"], "run", "repo", "--no-setup", "--spec", "spec.json", "--out", "out"]
        variables = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "MODEL_KEY": KEY}
        ran = subprocess.run(run, cwd=folder, env=variables, capture_output=True, text=True, check=False)
        self.assertEqual(ran.returncode, 0, ran.stderr + ran.stdout)
        return folder / "out"

    def check(self, route: str, request: dict[str, Any]) -> None:
        for stream in (False, True):
            with self.subTest(stream=stream):
                before = counters()
                out = self.attempt(route, {"model": "small", "stream": stream, **request})
                read, written = (now - earlier for now, earlier in zip(counters(), before, strict=True))
                events = map(json.loads, (out / "trace.jsonl").read_text().splitlines())
                usages = [event["response"]["usage"] for event in events if event["event"] == "llm-response"]
                cached = sum(usage["cache_read_input_tokens"] for usage in usages)
                receipt = json.loads((out / "receipt.json").read_text())
                self.assertGreater(min(read, cached, written), 0)
                self.assertEqual((receipt["tokens"]["input"], receipt["tokens"]["output"]), (read + cached, written))
                self.assertEqual((receipt["model"]["calls"], receipt["model"]["incomplete"]), (2, 0))

    def test_messages_are_counted_as_the_server_counts_them(self) -> None:
        self.check("messages", {"messages": QUESTION, "max_tokens": 16})

    def test_chat_completions_are_counted_as_the_server_counts_them(self) -> None:
        self.check("chat/completions", {"messages": QUESTION, "max_tokens": 16})

    def test_responses_are_counted_as_the_server_counts_them(self) -> None:
        self.check("responses", {"input": QUESTION, "max_output_tokens": 16})
