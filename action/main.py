"""The Action's one step. Its inputs are variables, and none of them ever goes through a shell."""

import sys

import attempt
import gate
from job import Refusal, given, report_error


def main() -> int:
    modes = {"attempt": attempt.run, "gate": gate.run}
    try:
        if given("mode") not in modes:
            raise Refusal("mode: write attempt or gate")
        return modes[given("mode")]()
    except (Refusal, OSError) as why:
        report_error(str(why))
        return 1


sys.exit(main())
