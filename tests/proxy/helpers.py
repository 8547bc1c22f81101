"""What the tests of secrets and HTTP rules share."""

import base64
import contextlib

from support import PYTHON, children
from support.origin import Origin
from support.servers import Server

VALUE = "made-up/Value+0123456789_abcdefghijklmnop"
HIDDEN = "sandlock-"  # how a placeholder starts
CURL = "curl -sS --max-time 60"
WITH_KEY = '-H "Authorization: Bearer $KEY"'
VERSIONS = ["--http1.1", "--http2"]
# Sends its input as it is to HOST PORT [NAME-IN-TLS], and prints all that comes back.
RAW = """
import contextlib, socket, ssl, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
if sys.argv[3:]: link = ssl.create_default_context().wrap_socket(link, server_hostname=sys.argv[3])
link.sendall(sys.stdin.buffer.read())
with contextlib.suppress(OSError):
    while data := link.recv(65536): sys.stdout.buffer.write(data)
"""
HTTP2_SETTINGS = b"\0\0\0\4\0\0\0\0\0"
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + HTTP2_SETTINGS


@contextlib.contextmanager
def plain_origin():
    """On loopback, with no TLS. `flags` give it KEY."""
    with Server() as listener, contextlib.closing(Origin(listener)) as origin:
        origin.place = f"localhost:{origin.port}"
        origin.url = f"http://{origin.place}"
        origin.flags = ["--secret", f"KEY@{origin.place}"]
        yield origin


def send_raw(program, flags, text, *where, **options):
    data = text if isinstance(text, bytes) else text.encode("latin-1")
    return program.run(*flags, "--", PYTHON, "-Sc", RAW, *where, input=data, **options)


def status_of(result):
    return int(result.ok().stdout.split()[1])


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def proxy_of(supervisor):
    def is_proxy(pid):
        with open(f"/proc/{pid}/comm") as name:
            return name.read() == "sandlock-proxy\n"

    (pid,) = filter(is_proxy, children(supervisor))
    return pid
