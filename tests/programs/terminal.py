"""Runs a command on a pseudo-terminal, and prints the screen as it is at the end. Its bytes go to ./typescript.

The first argument is a JSON list of [text, keys]: once the text is on the screen, the keys are typed.
"""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import sys
import termios
import time

import pyte

ROWS, COLUMNS = 100, 120
PATIENCE_S = 100


class Screen(pyte.Screen):
    def write_process_input(self, data):
        os.write(terminal, data.encode())

    def report_device_status(self, mode, private=False):
        if not private:
            super().report_device_status(mode)

    def select_graphic_rendition(self, *_, **__):
        pass

    def text(self):
        return "\n".join(line.rstrip() for line in self.display).rstrip()


steps = json.loads(sys.argv[1])
child, terminal = pty.fork()
if child == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "TERM": "xterm-256color"})

screen = Screen(COLUMNS, ROWS)
stream = pyte.ByteStream(screen)
deadline = time.monotonic() + PATIENCE_S
with open("typescript", "wb") as typescript:
    while time.monotonic() < deadline:
        if not select.select([terminal], [], [], 0.1)[0]:
            continue
        try:
            data = os.read(terminal, 65536)
        except OSError:
            break
        typescript.write(data)
        stream.feed(data)
        if steps and steps[0][0] in screen.text():
            # At a person's pace, or an interface takes the keys for pasted text.
            for key in steps.pop(0)[1]:
                time.sleep(0.3)
                os.write(terminal, key.encode())
    else:
        os.kill(child, signal.SIGTERM)
        sys.exit(f"it did not end:\n{screen.text()}")

print(screen.text())
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
sys.exit(f"the screen never showed {steps[0][0]!r}" if steps else status)
