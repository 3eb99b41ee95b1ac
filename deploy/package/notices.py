"""Prints the licences of the crates that the binary is made from. Most ask to travel with it."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

NOTICES = ("LICEN", "COPYING", "NOTICE", "UNLICENSE")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


tree = cargo("tree", "--package", "jern-runner", "--edges", "normal", "--prefix", "none")
used = {tuple(line.split()[:2]) for line in tree.splitlines()}
crates_by_text = defaultdict(list)
for crate in json.loads(cargo("metadata", "--format-version", "1"))["packages"]:
    if crate["source"] and (crate["name"], f"v{crate['version']}") in used:
        folder = Path(crate["manifest_path"]).parent
        files = [file for file in sorted(folder.rglob("*")) if file.name.upper().startswith(NOTICES)]
        texts = {file.read_text(errors="replace").strip() for file in files if file.is_file()}
        for text in sorted(texts) or ["These crates name their licence, and do not carry its text."]:
            crates_by_text[text].append(f"{crate['name']} {crate['version']} ({crate['license']})")
for text, crates in crates_by_text.items():
    print("=" * 79, *crates, "=" * 79, text, sep="\n", end="\n\n")
prices = json.loads(Path("proxy/gateway/src/prices.json").read_text())
print("=" * 79, f"The models' prices are from {prices['source']}", "=" * 79, prices["licence"], sep="\n")
