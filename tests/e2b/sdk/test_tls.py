"""The SDK over TLS, as a client in another container would use it."""

import subprocess
import sys

from support.authority import Authority

PROGRAM = """import e2b
sandbox = e2b.Sandbox.create()
sandbox.files.write("large", "x" * 5_000_000)
print(sandbox.commands.run("wc -c <large").stdout.strip(), len(sandbox.files.read("large")))"""


def test_the_sdk_speaks_tls(serve, outside):
    authority = Authority(outside)
    certificate, key = authority.issue("127.0.0.1")
    server = serve("--tls-cert", certificate, "--tls-key", key)
    variables = server.env | {"SSL_CERT_FILE": str(authority.pem)}
    shown = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables, text=True)
    assert shown == "5000000 5000000\n"
