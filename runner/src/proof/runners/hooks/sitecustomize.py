"""Reports each result of unittest to the runner, and hands it a JUnit file that pytest was told to write elsewhere.

Every Python of a test run loads this as it starts, so it imports nothing more until a test runner does.
"""

import os
import sys

FOLDER = "/home/agent/.jern-proof"
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def report(result: "Any") -> None:
    import json

    script = os.path.splitext(os.path.basename(sys.argv[0]))[0]
    outcomes = {}
    for outcome, tests in [
        ("passed", getattr(result, "jern_started", [])),
        ("skipped", [test for test, _ in result.skipped + result.expectedFailures]),
        ("failed", [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses),
    ]:
        for test in tests:
            whole = test.test_case if type(test).__name__ == "_SubTest" else test
            name = whole if isinstance(whole, str) else whole.id()
            outcomes[name.replace("__main__.", script + ".")] = outcome
    with open(FOLDER + "/unittest", "ab", buffering=0) as channel:
        for name, outcome in outcomes.items():
            # A module that was not loaded, or a class that was not set up, stands for all its tests.
            start = None
            if name.startswith("unittest.loader."):
                start = name.split(".", 3)[-1] + "."
            elif name.startswith(("setUpClass (", "setUpModule (")):
                start = name.partition("(")[2].rstrip(")") + "."
            line = {"name": (start or name)[:600], "outcome": outcome, "group": start is not None}
            channel.write(json.dumps(line).encode() + b"\n")


def watch_unittest(module: "Any") -> None:
    start_test = module.TextTestResult.startTest
    run = module.TextTestRunner.run

    def start_and_note(self: "Any", test: "Any") -> None:
        vars(self).setdefault("jern_started", []).append(test.id())
        start_test(self, test)

    def run_and_report(self: "Any", test: "Any") -> "Any":
        # Tests that a test runs are not the project's.
        if "JERN_IN_TESTS" in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
            return run(self, test)
        os.environ["JERN_IN_TESTS"] = "1"
        try:
            result = run(self, test)
        finally:
            os.environ.pop("JERN_IN_TESTS", None)
        if hasattr(result, "jern_started") or isinstance(result, module.TextTestResult):
            report(result)
        return result

    module.TextTestResult.startTest = start_and_note
    module.TextTestRunner.run = run_and_report


def watch_pytest(module: "Any") -> None:
    finish = module.LogXML.pytest_sessionfinish

    def finish_and_copy(self: "Any") -> None:
        finish(self)
        if os.path.isfile(self.logfile):
            with open(self.logfile, "rb") as file, open(FOLDER + "/pytest$PYTEST_CURRENT_TEST", "ab") as channel:
                channel.write(file.read())

    if "PYTEST_CURRENT_TEST" not in os.environ and finish.__code__.co_argcount == 1:
        module.LogXML.pytest_sessionfinish = finish_and_copy


class Finder:
    """Lets the usual finders load a module of `waiting`, and then hands that to its function."""

    def __init__(self) -> None:
        self.waiting = {"unittest.runner": watch_unittest, "_pytest.junitxml": watch_pytest}

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.waiting:
            return None
        watch = self.waiting.pop(name)
        from importlib.machinery import PathFinder, SourceFileLoader

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module: "Any") -> None:
                super().exec_module(module)
                watch(module)

        spec.loader = Loader(name, spec.origin)
        return spec


def load_the_hidden_one() -> None:
    """Loads the module of this name that Python would have loaded in place of this one."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != here])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if sys.version_info >= (3, 6):  # noqa: UP036
    if not any(hasattr(finder, "waiting") for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
    load_the_hidden_one()
