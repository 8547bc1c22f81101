"""A network of the test's own, with a resolver that records every question."""

import select
import socket
import struct
import subprocess
import threading

from support import PYTHON
from support.servers import Server

RESOLVER = "127.0.0.53"
# They exist only on the island's loopback device.
PUBLIC, PUBLIC_TOO, PRIVATE, LINK_LOCAL = "203.0.113.10", "203.0.113.11", "10.1.2.3", "169.254.7.7"
FILES = {
    "resolv.conf": f"nameserver {RESOLVER}\noptions timeout:5 attempts:1\n",
    "hosts": f"127.0.0.1 localhost\n{PUBLIC_TOO} listed.test\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
# Holds the namespaces, and binds sockets in them for us.
KEEPER = """
import socket
link = socket.socket(fileno=0)
while request := link.recv(99).split():
    with socket.socket(type=int(request[0])) as made:
        made.bind((request[1].decode(), int(request[2])))
        socket.send_fds(link, [b"."], [made.fileno()])
"""


class Island:
    def __init__(self, folder, as_root=False):
        self.records = {}  # a name's address, or the name that it is an alias of
        self.asked = []
        steps = ["ip link set lo up"]
        steps += [f"ip addr add {ip} dev lo" for ip in (PUBLIC, PUBLIC_TOO, PRIVATE, LINK_LOCAL)]
        for name, text in FILES.items():
            (folder / name).write_text(text)
            steps.append(f"mount --bind {folder / name} /etc/{name}")
        script = " && ".join([*steps, 'exec "$@"'])
        mapping = "--map-root-user" if as_root else "--map-current-user"
        unshare = ["unshare", mapping, "--keep-caps", "--net", "--mount"]
        self._link, theirs = socket.socketpair()
        with theirs:
            command = [*unshare, "sh", "-c", script, "sh", PYTHON, "-Sc", KEEPER]
            self._keeper = subprocess.Popen(command, stdin=theirs)
        self.enter = [
            "nsenter",
            "-t",
            self._keeper.pid,
            "-U",
            "-m",
            "-n",
            "--preserve-credentials",
            "--wd",
        ]
        self._servers = []
        self._udp = self.serve(RESOLVER, 53, socket.SOCK_DGRAM)
        self._tcp = self.serve(RESOLVER, 53)
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._resolve, daemon=True)
        self._thread.start()

    def serve(self, host, port, kind=socket.SOCK_STREAM):
        self._link.send(f"{int(kind)} {host} {port}".encode())
        (fd,) = socket.recv_fds(self._link, 1, 1)[1]
        self._servers.append(Server((host, port), kind, fd))
        return self._servers[-1]

    def close(self):
        self._stop.close()
        self._thread.join()
        for each in (*self._servers, self._link, self._stopped):
            each.close()
        self._keeper.wait()

    def _resolve(self):
        watched = [self._stopped, self._udp, self._tcp]
        while self._stopped not in (ready := select.select(watched, [], [])[0]):
            for source in ready:
                if source is self._udp:
                    query, sender = source.recvfrom(4096)
                    source.sendto(self._reply(query), sender)
                elif source is self._tcp:
                    watched.append(source.accept()[0])
                    self._servers.append(watched[-1])
                elif size := int.from_bytes(source.recv(2, socket.MSG_WAITALL), "big"):
                    reply = self._reply(source.recv(size, socket.MSG_WAITALL))
                    source.sendall(struct.pack("!H", len(reply)) + reply)
                else:
                    watched.remove(source)

    def _reply(self, query):
        self.asked.append(query)
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("latin-1").lower())
            at += 1 + size
        name, wants_v4 = ".".join(labels), query[at + 1 : at + 3] == b"\0\1"
        flags, answers = 0x8180 if name in self.records else 0x8183, []
        while value := self.records.get(name):
            kind, data = (5, wire(value)) if value in self.records else (1, socket.inet_aton(value))
            if kind == 5 or wants_v4:
                answers.append(wire(name) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data)
            name = value
        header = query[:2] + struct.pack("!HHHHH", flags, 1, len(answers), 0, 0)
        return header + query[12 : at + 5] + b"".join(answers)


def wire(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"
