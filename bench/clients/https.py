"""HTTPS through the proxy: the MiB a second of one download, or the median microseconds of a small request."""

import http.client
import os
import statistics
import sys
import time
from urllib.parse import urlsplit

work, host, port, amount = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
connection = http.client.HTTPSConnection(urlsplit(os.environ["https_proxy"]).netloc)
connection.set_tunnel(host, port)
buffer = bytearray(1 << 20)


def seconds_to_get(path: str, expected: int) -> float:
    began = time.perf_counter()
    connection.request("GET", path)
    response = connection.getresponse()
    received = 0
    while length := response.readinto(buffer):
        received += length
    if (response.status, received) != (200, expected):
        sys.exit(f"{path} gave {response.status}, with {received} bytes")
    return time.perf_counter() - began


seconds_to_get("/small", 100)
if work == "download":
    print("result", (amount >> 20) / seconds_to_get("/large", amount))
else:
    print("result", statistics.median(seconds_to_get("/small", 100) for _ in range(amount)) * 1e6)
