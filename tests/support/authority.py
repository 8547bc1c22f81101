"""A certificate authority for a test's own servers."""

import contextlib
import ipaddress
import ssl
import subprocess
from collections.abc import Sequence
from pathlib import Path


def make_certificate(
    name: str, pem: Path, key: Path, *extensions: str, signer: Sequence[str] = ()
) -> None:
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-days", "2"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    command += [word for one in extensions for word in ("-addext", one)]
    command += ["-out", str(pem), "-keyout", str(key), *signer]
    subprocess.run(command, check=True, capture_output=True)


def alternative_name(host: str) -> str:
    with contextlib.suppress(ValueError):
        return f"IP:{ipaddress.ip_address(host)}"
    return f"DNS:{host}"


class Authority:
    def __init__(self, folder: Path, name: str = "test") -> None:
        self.pem, self.key = folder / f"{name}-ca.pem", folder / f"{name}-ca.key"
        make_certificate(name, self.pem, self.key, "keyUsage=critical,keyCertSign")

    def issue(self, *hosts: str) -> tuple[Path, Path]:
        """The files of a server's certificate and key."""
        pem, key = (self.pem.with_suffix(f".{hosts[0]}.{end}") for end in ("pem", "key"))
        names = "subjectAltName=" + ",".join(map(alternative_name, hosts))
        signer = ["-CA", str(self.pem), "-CAkey", str(self.key)]
        make_certificate(hosts[0], pem, key, names, "basicConstraints=CA:FALSE", signer=signer)
        return pem, key

    def context(self, *hosts: str, protocols: Sequence[str] = ("h2", "http/1.1")) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*hosts))
        context.set_alpn_protocols(protocols)
        return context
