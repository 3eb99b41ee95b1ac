"""Writes a target's first inputs, and a dictionary, from the project's fixtures, tests and parsers.

Usage: seeds.py TARGET FOLDER DICTIONARY
"""

import hashlib
import json
import re
import ssl
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EVIDENCE = "fixtures/evidence-v1"
# Parts the two halves of an input. See input.rs.
RULE = b"\n====\n"
LONGEST_WORD = 40

# For each target, the Rust files whose strings are inputs and words: the parser, and its tests.
SOURCES = {
    "cache_entry": ["runner/cache/src/rules.rs", "runner/cache/tests/*.rs"],
    "command_line": ["policy/src/line.rs", "policy/tests/commands.rs"],
    "greeting": ["proxy/src/greeting.rs"],
    "json": ["json/src/*.rs"],
    "model_reply": ["proxy/gateway/src/meter.rs", "proxy/gateway/src/sse.rs", "proxy/gateway/src/prices.rs"],
    "model_request": [f"proxy/gateway/src/{name}.rs" for name in ("request", "pin", "network", "parts")],
    "name_query": ["proxy/src/dns.rs"],
    "page": ["proxy/src/html.rs"],
    "patch": ["runner/worktree/src/patch.rs", "runner/worktree/src/text.rs", "tests/workspace/editing.rs"],
    "policy_file": ["policy/tests/*.rs", "policy/src/rules.rs", "policy/src/host.rs"],
    "redaction": ["fuzz/targets/redaction.rs", "runner/evidence/src/redact*.rs"],
    "request_head": ["proxy/src/head.rs"],
    "request_rule": ["policy/tests/requests.rs"],
    "secret_mask": ["proxy/src/fuzz.rs", "proxy/src/mask.rs"],
    "test_files": ["runner/src/proof/files/*.rs"],
    "test_results": ["runner/src/proof/runners/*.rs", "fuzz/targets/test_results.rs"],
    "trace": ["runner/evidence/tests/receipt.rs", "runner/evidence/src/sections/*.rs"],
}


def files(*patterns: str) -> list[bytes]:
    """Each pattern has to match, so that a file which moves is missed."""
    found: list[Path] = []
    for pattern in patterns:
        found += sorted(ROOT.glob(pattern)) or sys.exit(f"no file matches {pattern}")
    return [path.read_bytes() for path in found]


def strings(source: bytes) -> Iterator[bytes]:
    """The string literals of a Rust file, near enough."""
    escapes = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\n": b""}
    literal = rb"""'\\?"'|\br(#*)"(.*?)"\1|"((?:[^"\\]|\\.)*)\""""
    for _, raw, escaped in re.findall(literal, source, re.DOTALL):
        yield raw or re.sub(rb"\\(\n) *|\\(.)", lambda found: escapes.get(found[1] or found[2], found[2]), escaped)


def tls_hello(name: str) -> bytes:
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def name_query(name: str, kind: int) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def unpacked(entry: bytes) -> bytes:
    """A stored entry's tar, under the key that the target asks for."""
    tar = subprocess.run(["zstd", "--decompress"], input=entry, capture_output=True, check=True).stdout
    return re.sub(rb'"key":"\w{64}"', b'"key":"' + b"0" * 64 + b'"', tar)


def traces() -> list[bytes]:
    """Short traces are quicker to read: the first line with each other."""
    first, *rest = files(f"{EVIDENCE}/trace.jsonl")[0].splitlines(keepends=True)
    return [first + line for line in rest]


def whole_inputs(target: str) -> list[bytes]:
    match target:
        case "cache_entry":
            return [unpacked(entry) for entry in files("fixtures/cache-*/v1/*")]
        case "greeting":
            return [tls_hello("docs.test")]
        case "json" | "redaction":
            return files(f"{EVIDENCE}/receipt.json", "fixtures/demo/spec.json")
        case "model_reply" | "model_request" | "test_results":
            return files(f"fuzz/seeds/{target}/*")
        case "name_query":
            return [name_query(name, kind) for name in ("a.cdn.test", "db.test", "localhost") for kind in (1, 28)]
        case "page":
            return files("fixtures/converter/web/index.html", "runner/evidence/src/report.html")
        case "patch":
            return [RULE.join(files("fixtures/converter/web/convert.js", f"{EVIDENCE}/changes.patch"))]
        case "policy_file":
            return files("fixtures/converter/.jern/baseline.json", "policy/src/open.json")
        case "secret_mask":
            return [b"\x01\x03aba\x89\x02bc\x80\x02bc"]
        case "test_files":
            return [*files("json/src/count.rs", "json/src/lib.rs"), json.dumps({"scripts": {"test": "node t"}}).encode()]
        case "trace":
            return traces()
    return []


def main(target: str, folder: str, dictionary: str) -> None:
    texts = {text for source in files(*SOURCES[target]) for text in strings(source) if text}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in [*texts, *whole_inputs(target)]:
        Path(folder, hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    words = [RULE, *sorted(text for text in texts if len(text) <= LONGEST_WORD)]
    Path(dictionary).write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words))


if __name__ == "__main__":
    main(*sys.argv[1:])
