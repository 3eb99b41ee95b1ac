"""As the agent: changes one file, and then times COUNT calls of shell("true")."""

import sys
import time

from stdio_mcp import Client

client, times = Client(["jern-runner", "mcp"]), []
client.call("shell", command="echo more >> src/part0/module0/file0.txt")
for _ in range(int(sys.argv[1])):
    began = time.monotonic()
    client.call("shell", command="true")
    times.append(round(1000 * (time.monotonic() - began), 2))
if "outside the blast radius" not in client.call("shell", command="touch stray"):
    sys.exit("The radius was not checked.")
print("result", times)
