"""Keeps the work tree's own Python packages apart from their dependencies.

Dependencies are cached, and what is built from the work tree must not be. So, within the active
virtual environment, in a project's folder:

detach KIND  ends an install. It removes every package that came from the work tree, notes it, and
             fetches what building it needs. KIND says what the project itself is: `compiled`, `pure`,
             `guessed` if it does not say how it is built, or `loose` for modules that are no package.
attach       builds the noted packages from the tree as it is now, in place, with no network.

And after a setup command of the operator's, in any folder:

stock        only fetches what building the work tree's packages needs.
renew        installs each of them again as it was installed, from the tree as it is now, with no network.

It runs under the project's own Python, which may be as old as 3.6.
"""

import importlib
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

WORK_TREE = "/workspace"
WHEELS = str(Path.home() / ".local/share/jern-runner/wheels")
OFFLINE = ("--no-index", "--find-links", WHEELS)
IS_VIRTUAL = sys.prefix != sys.base_prefix
PACKAGES = Path(sysconfig.get_path("purelib") if IS_VIRTUAL else site.getusersitepackages())
NOTED = Path(sys.prefix) / "local-packages.json"
NO_PACKAGE = "The project cannot be installed as a package, so its folder goes on the import path."

# Asks a build backend, in a process of its own, what else it needs.
ASK_BACKEND = """
import functools, importlib, json, sys
name, answer = sys.argv[1:3]
sys.path[:1] = sys.argv[3:]
sys.argv[1:] = []
module, _, within = name.partition(":")
backend = functools.reduce(getattr, filter(None, within.split(".")), importlib.import_module(module))
hooks = [getattr(backend, "get_requires_for_build_" + kind, list) for kind in ("wheel", "editable")]
needs = [need for hook in hooks for need in hook()]
with open(answer, "w") as file:
    json.dump(needs, file)
"""


def pip(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def from_work_tree() -> "dict[str, str]":
    """The folder of each installed package that came from the work tree, by its name."""
    found = {}
    for record in PACKAGES.glob("*.dist-info/direct_url.json"):
        origin = json.loads(record.read_text())
        if "dir_info" in origin:
            found[record.parent.name.split("-")[0]] = unquote(urlsplit(origin["url"]).path)
    for link in PACKAGES.glob("*.egg-link"):
        found[link.stem] = os.path.join(*link.read_text().splitlines())
    folders = {name: os.path.realpath(folder) for name, folder in found.items()}
    return {name: folder for name, folder in folders.items() if (folder + "/").startswith(WORK_TREE + "/")}


def build_system(folder: str) -> "dict[str, Any]":
    system = {"requires": ["setuptools>=40.8", "wheel"], "build-backend": "setuptools.build_meta:__legacy__"}
    manifest = Path(folder, "pyproject.toml")
    if manifest.exists():
        toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli")
        system.update(toml.loads(manifest.read_text("utf-8-sig")).get("build-system", {}))
    return system


def stock(folder: str) -> None:
    """Fetches, as wheels, all that building the package in `folder` needs."""
    system = build_system(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if system["requires"]:
            pip("wheel", "--wheel-dir", WHEELS, *system["requires"])
            pip("install", *OFFLINE, "--no-warn-conflicts", "--target", scratch, *system["requires"])
        answer = Path(scratch, "needs.json")
        ask = [sys.executable, "-c", ASK_BACKEND, system["build-backend"], str(answer)]
        variables = {**os.environ, "PYTHONPATH": scratch, "PATH": f"{scratch}/bin:{os.environ['PATH']}"}
        paths = system.get("backend-path", [])
        subprocess.run([*ask, *paths], cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True)
        needs = json.loads(answer.read_text())
    if needs:
        pip("wheel", "--wheel-dir", WHEELS, *needs)


def build(folders: "list[str]") -> None:
    editable = [word for folder in folders for word in ("--editable", folder)]
    pip("install", *OFFLINE, "--no-deps", "--use-pep517", *editable)


def detach(kind: str) -> None:
    here = os.getcwd()
    folders = set(from_work_tree().values())
    if kind == "compiled":
        folders.add(here)
    # Many an application has a package's manifest, and cannot be built as one.
    may_fail = kind in ("pure", "guessed")
    for folder in sorted(folders - {here} if may_fail else folders):
        stock(folder)
    if may_fail:
        try:
            stock(here)
            build([here])
            folders.add(here)
        except subprocess.CalledProcessError:
            print(NO_PACKAGE)
            folders.discard(here)
    installed = from_work_tree()
    if installed:
        pip("uninstall", "--yes", *installed)
    # One more module can spoil setuptools' guess, and that is no fault of the change.
    optional = folders & {here} if kind == "guessed" else set()
    folders -= optional
    NOTED.write_text(json.dumps([sorted(folders), sorted(optional)]))

    # These come before the dependencies, one of which may be a registry's copy of this very project.
    paths = [] if here in folders else [here]
    if kind != "compiled" and os.path.isdir("src") and not os.path.exists("src/__init__.py"):
        paths.append(os.path.abspath("src"))
    place = f"sys.path.index({str(PACKAGES)!a})"
    lines = [f"import sys; sys.path.insert({place}, {path!a})\n" for path in paths]
    (PACKAGES / "work-tree.pth").write_text("".join(lines))


def attach() -> None:
    folders, optional = json.loads(NOTED.read_text())
    if folders:
        build(folders)
    try:
        if optional:
            build(optional)
    except subprocess.CalledProcessError:
        print(NO_PACKAGE)


def renew() -> None:
    os.environ["PIP_BREAK_SYSTEM_PACKAGES"] = "1"
    options = ["--no-deps", "--force-reinstall"] + ([] if IS_VIRTUAL else ["--user"])
    for name, folder in from_work_tree().items():
        # setuptools would take a module that has since been deleted from here.
        for earlier in Path(folder).glob("build/lib*"):
            shutil.rmtree(earlier, ignore_errors=True)
        records = [json.loads(file.read_text()) for file in PACKAGES.glob(f"{name}-*.dist-info/direct_url.json")]
        is_editable = all(record["dir_info"].get("editable") for record in records)
        pip("install", *OFFLINE, *options, f"--editable={folder}" if is_editable else folder)


def main(command: str, kind: str = "") -> None:
    if command == "detach":
        detach(kind)
    elif command == "attach":
        attach()
    elif command == "renew":
        renew()
    else:
        for folder in from_work_tree().values():
            stock(folder)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError:
        sys.exit(f"the Python package in {os.getcwd()} cannot be built")
