"""`sandlock serve` with as many sandboxes as it says that it takes."""

from concurrent.futures import ThreadPoolExecutor

from support import Sandlock
from tests.e2b.helpers import Server

MOST = 1024


def use(box):
    assert box.sh("echo $E2B_SANDBOX_ID >/file")[0] == 0
    assert box.act("pause")[0] == 204 and box.act("connect", timeout=3600)[0] == 201
    assert box.sh("cat /file") == (0, f"{box.id}\n")


def run(count):
    server = Server(Sandlock())
    try:
        with ThreadPoolExecutor(8) as pool:
            boxes = list(pool.map(lambda _: server.create(timeout=3600), range(count)))
            if count == MOST:
                assert server.api("POST", "/v2/sandboxes", {})[0] == 429
            list(pool.map(use, boxes))
        assert len(server.api("GET", "/sandboxes")[1]) == count
    finally:
        server.process.terminate()
        status = server.process.wait(600)
    assert (status, server.process.stderr.read(), server.homes()) == (0, b"", [])
