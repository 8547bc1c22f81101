"""Registries on loopback, and what the tests of images share."""

import contextlib
import http.client
import http.server
import json
import os
import re
import subprocess
import threading
from pathlib import Path

from support import tool
from support.images import INDEX, MANIFEST, digest


def in_store():
    """What the image store holds, by the first letters of each name."""
    store = Path(os.environ["XDG_STATE_HOME"]) / "sandlock/images"
    return sorted(re.sub("[0-9a-f]{64}", "ID", path.name) for path in store.glob("*"))


def rootfs(sandlock):
    [image] = sandlock("image", "list", "--json").json()
    return Path(image["rootfs"])


def log_in(home, config):
    (home / ".docker").mkdir(exist_ok=True)
    (home / ".docker/config.json").write_text(json.dumps(config))


@contextlib.contextmanager
def docker_registry(folder, **settings):
    """Debian's, on the files in `folder`. Gives its address. The keywords extend its settings."""
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "log": {"level": "info", "accesslog": {"disabled": True}},
        "http": {"addr": "127.0.0.1:0"} | settings.pop("http", {}),
    }
    (folder / "registry.yml").write_text(json.dumps(config | settings))
    command = [tool("docker-registry"), "serve", folder / "registry.yml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={}) as server:
        try:
            lines = (re.search(r"listening on ([\d.:]+)", line) for line in server.stderr)
            address = next(filter(None, lines))[1]
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield address
        finally:
            server.kill()


def push(address, name, tag, images, index=None):
    def send(method, path, body=b"", kind="application/octet-stream"):
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request(method, path, body, {"Content-Type": kind})
            response = connection.getresponse()
            assert response.status in (201, 202), response.read()
            return response.getheader("Location")

    for image in images:
        for data in image.blobs.values():
            upload = send("POST", f"/v2/{name}/blobs/uploads/")
            send("PUT", f"{upload}&digest={digest(data)}", data)
        named = digest(image.manifest) if index else tag
        send("PUT", f"/v2/{name}/manifests/{named}", image.manifest, MANIFEST)
    if index:
        send("PUT", f"/v2/{name}/manifests/{tag}", index, INDEX)


class Scripted(http.server.ThreadingHTTPServer):
    """Serves one image under any name. `meddle(request, body)` may answer first, and returns True
    if it has."""

    def __init__(self, image, meddle=lambda *_: False, tls=None):
        self.image, self.meddle, self.requests = image, meddle, []
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.ref = f"{self.address}/app:v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that hangs up


class Request(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.requests.append(self)
        self.is_layer = name == server.image.packed[0]["digest"]
        body = server.image.blobs.get(name, server.image.manifest)
        if not server.meddle(self, body):
            self.reply(200, body)

    do_POST = do_GET

    def reply(self, status, body=b"", **fields):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | fields).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass

    def handle(self):
        if self.rfile.peek(1)[:1] != b"\x16":  # a TLS hello, which may hold no newline
            super().handle()
