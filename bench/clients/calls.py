"""As the agent: changes one file, and then times COUNT calls of shell("true"), or of COMMAND with each {number}."""

import sys
import time

from stdio_mcp import Client

client, times = Client(["jern-runner", "mcp"]), []
client.call("shell", command="echo more >> src/part0/module0/file0.txt")
command = sys.argv[2] if len(sys.argv) > 2 else "true"
for number in range(int(sys.argv[1])):
    began = time.monotonic()
    client.call("shell", command=command.format(number=number))
    times.append(round(1000 * (time.monotonic() - began), 2))
if command != "true" and f"; {len(times) + 1} changed\nLines" not in client.call("session_status"):
    sys.exit("A write was not counted.")
if "outside the blast radius" not in client.call("shell", command="touch stray"):
    sys.exit("The radius was not checked.")
print("result", times)
