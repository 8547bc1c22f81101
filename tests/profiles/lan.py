"""lan.py COMMAND...: inside `unshare -rmn`, runs it with a resolver, an nscd that answers nothing,
and a server at 127.0.0.7:8000, which every name resolves to."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import threading

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def answer(server):
    while True:
        query, peer = server.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        wants_v4 = question[-4:-2] == b"\0\1"
        record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 7) if wants_v4 else b""
        header = query[:2] + struct.pack(">5H", 0x8180, 1, wants_v4, 0, 0)
        server.sendto(header + question + record, peer)


assert socket.if_nameindex()[0][1] == "lo" and not os.popen("tail -n +2 /proc/net/route").read()
with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
with open("resolv.conf", "w") as file:
    file.write("nameserver 127.0.0.2\n")
subprocess.run(["mount", "--bind", "resolv.conf", "/etc/resolv.conf"], check=True)
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.2", 53))
threading.Thread(target=answer, args=[resolver], daemon=True).start()
servers = [socket.create_server(("127.0.0.7", 8000))]
if not os.path.realpath("/etc/resolv.conf").startswith("/run/"):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run"], check=True)
    os.mkdir("/run/nscd")
    servers.append(socket.create_server("/run/nscd/socket", family=socket.AF_UNIX))
sys.exit(subprocess.run(sys.argv[1:]).returncode)
