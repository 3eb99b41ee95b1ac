"""Prints when this process was started, on the clock that the sandbox shares with the machine."""

import time

# Less the time that Python took to get here, which it spent on one processor.
print("result", time.monotonic() - time.process_time())
