"""Real work inside a sandbox, beside the same work bare."""

import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from bench.harness import Bench, Contender, for_each_user, timed
from support import wait_for
from support.servers import free_port

SOURCE = """#include <map>
#include <regex>
int main() { return std::map<int, std::regex>{{1, std::regex("a+")}}.size(); }
"""


def compile_cpp(bench: Bench) -> None:
    (bench.folder / "main.cpp").write_text(SOURCE)
    command = ("g++", "main.cpp", "-o", "main")
    contenders = {
        "sandlock": timed(bench.sandlock, "run", "-w", ".", "--", *command),
        "bare": timed(*command),
    }
    bench.compare("C++ compile", contenders, against="bare", rounds=11, at_most=1.05)


def make_tar(bench: Bench) -> None:
    with tarfile.open(bench.folder / "files.tar", "w") as archive:
        (bench.folder / "small").write_bytes(bytes(1000))
        for number in range(5000):
            archive.add(bench.folder / "small", f"{number % 50}/{number}")


def unpack_tar(bench: Bench, who: str, program: str) -> None:
    def unpack(*prefix: str) -> Contender:
        def sample() -> float:
            # Nothing is deleted between samples: ext4 is slow to reuse inodes that were just freed.
            return timed(*prefix, "tar", "xpf", "files.tar", "-C", tempfile.mkdtemp(dir="."))()

        return sample

    contenders = {"sandlock": unpack(program, "run", "-w", ".", "--"), "bare": unpack()}
    title = f"Unpacking 5,000 small files, {who}"
    bench.compare(title, contenders, against="bare", rounds=11, at_most=2)


@contextmanager
def redis(*prefix: str) -> Iterator[Contender]:
    port = str(free_port())
    server = [*prefix, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    load = ["redis-benchmark", "-p", port, "-t", "set", "-n", "30000", "--csv"]

    def sample() -> float:
        return float(subprocess.check_output(load, text=True).splitlines()[-1].split('"')[3])

    with subprocess.Popen(server, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            ping = ["redis-cli", "-p", port, "ping"]
            wait_for(lambda: b"PONG" in subprocess.run(ping, capture_output=True).stdout, "Redis")
            yield sample
        finally:
            process.terminate()


def serve_redis(bench: Bench) -> None:
    confine = (bench.sandlock, "run", "-w", ".", "--net-allow-bind", "*", "--")
    with redis(*confine) as confined, redis() as bare:
        contenders = {"sandlock": confined, "bare": bare}
        bench.compare(
            "Redis SET", contenders, against="bare", rounds=41, unit="requests/s", at_least=0.98
        )


def measure(bench: Bench) -> None:
    compile_cpp(bench)
    make_tar(bench)
    for_each_user(bench, unpack_tar)
    serve_redis(bench)
