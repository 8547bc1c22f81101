"""Requests that carry a secret, beside mitmproxy putting in the same header."""

import os
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from bench.harness import Bench, Contender, timed
from support import BUILD, wait_for
from support.authority import Authority
from support.servers import free_port

KEY = "made-up-0123456789abcdefghijklmnopqrstuvwxyz"
SERVER = """const [cert, key] = process.argv.slice(2).map((path) => fs.readFileSync(path));
http2.createSecureServer({ cert, key, allowHTTP1: true }, (request, response) => {
  response.statusCode = request.headers.authorization === `Bearer ${process.env.KEY}` ? 200 : 401;
  response.end("x".repeat(1000));
}).listen(process.argv[1], "127.0.0.1");
"""


@contextmanager
def serving(port: int, command: list[str], variables: dict[str, str]) -> Iterator[None]:
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    variables = variables | {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(listens, command[0])
            yield
        finally:
            process.terminate()


def rate(prefix: list[str], port: int, options: str) -> Contender:
    """Requests a second. Each must have reached the server with the key."""
    script = f'h2load {options} -H "Authorization: Bearer $KEY" https://localhost:{port}/'

    def sample() -> float:
        report = subprocess.check_output([*prefix, "sh", "-c", script], text=True)
        assert " 0 failed, 0 errored" in report and " 0 4xx, 0 5xx" in report, report
        return float(re.findall(r"([\d.]+) req/s", report)[0])

    return sample


def added_ms(through: Contender, bare: Contender) -> Contender:
    return lambda: 1000 / through() - 1000 / bare()


def compare(bench: Bench, port: int, peer_port: int) -> None:
    secret = ("--secret", f"KEY@localhost:{port}")
    routes = {
        "sandlock": ([bench.sandlock, "run", *secret, "--"], port),
        "mitmproxy": (["env", "KEY=placeholder"], peer_port),
        "bare": ([], port),
    }
    for version, options in (("HTTP/1.1", "--h1 -c 8"), ("HTTP/2", "-c 2 -m 4")):
        rates = {name: rate(*route, f"{options} -n 3000") for name, route in routes.items()}
        title = f"{version} with a secret, 8 at once"
        bench.compare(title, rates, against="mitmproxy", rounds=5, unit="requests/s", at_least=5)

    single = {name: rate(*route, "--h1 -n 2000") for name, route in routes.items()}
    added = {name: added_ms(single[name], single["bare"]) for name in ("sandlock", "mitmproxy")}
    bench.compare(
        "Added to a request on a kept connection", added, against=None, rounds=5, at_most=0.5
    )

    starts = {
        "--secret": timed(bench.sandlock, "run", *secret, "--", "true"),
        "--net-allow": timed(bench.sandlock, "run", f"--net-allow=localhost:{port}", "--", "true"),
    }
    bench.compare("Start-up with the proxy", starts, against="--net-allow", rounds=100)


def measure(bench: Bench) -> None:
    authority = Authority(bench.folder)
    port, peer_port = free_port(), free_port()
    server = ["node", "-e", SERVER, str(port), *map(str, authority.issue("localhost"))]
    peer = [f"{BUILD}/mitmproxy/bin/mitmdump", "-q", f"--mode=reverse:https://localhost:{port}"]
    peer += ["--listen-host=127.0.0.1", f"--listen-port={peer_port}"]
    peer += [f"--modify-headers=/~q/Authorization/Bearer {KEY}", "--set=confdir=mitmproxy"]
    peer += [f"--set=ssl_verify_upstream_trusted_ca={authority.pem}"]
    with (
        mock.patch.dict(os.environ, KEY=KEY, SSL_CERT_FILE=str(authority.pem)),
        serving(port, server, {"KEY": KEY}),
        serving(peer_port, peer, {}),
    ):
        compare(bench, port, peer_port)
