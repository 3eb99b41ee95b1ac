"""Talks to the sandbox's proxy byte by byte, for what ordinary clients never send."""

import asyncio
import os
import socket
import ssl
from urllib.parse import urlsplit

PROXY = ("127.0.0.1", urlsplit(os.environ["http_proxy"]).port)


def head(client):
    text = b""
    while not text.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
        text += byte
    return text.decode()


def ask(request):
    client = socket.create_connection(PROXY)
    client.sendall(request.encode())
    return client, head(client)


def status(request):
    return ask(request)[1][9:12]


def tunnel(authority):
    client, answer = ask(f"CONNECT {authority} HTTP/1.1\r\n\r\n")
    assert " 200 " in answer, answer
    return client


def tls(authority, name):
    context = ssl.create_default_context()
    context.check_hostname = False
    try:
        context.wrap_socket(tunnel(authority), server_hostname=name)
    except OSError:
        return "refused"
    return "carried"


def rest(client):
    return client.makefile("rb").read()


async def many_tunnels(count):
    """Opens them all before any sends, and returns how many got every byte back."""

    async def connect():
        reader, writer = await asyncio.open_connection(*PROXY)
        writer.write(b"CONNECT raw.test:7000 HTTP/1.1\r\n\r\n")
        await reader.readuntil(b"hi\n")
        return reader, writer

    async def echo(reader, writer):
        sent = os.urandom(20_000)
        writer.write(sent)
        writer.write_eof()
        return await reader.read() == sent

    tunnels = await asyncio.gather(*(connect() for _ in range(count)))
    return sum(await asyncio.gather(*(echo(*ends) for ends in tunnels)))
