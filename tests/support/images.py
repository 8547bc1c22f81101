"""Container images, made from the files of Debian's packages on this machine."""

import functools
import gzip
import hashlib
import io
import json
import platform
import subprocess
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"
Member = tuple[tarfile.TarInfo, bytes]


def member(name: str, kind: bytes, data: str | bytes = b"", **fields: Any) -> Member:
    info = tarfile.TarInfo(name)
    content = data.encode() if isinstance(data, str) else data
    info.type, info.size, info.mtime = kind, len(content), 1_000_000_000
    info.mode = 0o755 if kind == tarfile.DIRTYPE else 0o644
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def file(name: str, data: str | bytes = b"", **fields: Any) -> Member:
    return member(name, tarfile.REGTYPE, data, **fields)


def folder(name: str, **fields: Any) -> Member:
    return member(name, tarfile.DIRTYPE, **fields)


def symlink(name: str, target: object) -> Member:
    return member(name, tarfile.SYMTYPE, linkname=str(target))


def hardlink(name: str, target: object) -> Member:
    return member(name, tarfile.LNKTYPE, linkname=str(target))


def tar(members: Iterable[Member]) -> bytes:
    with io.BytesIO() as bytes_:
        with tarfile.open(fileobj=bytes_, mode="w", format=tarfile.PAX_FORMAT) as archive:
            for info, content in members:
                archive.addfile(info, io.BytesIO(content))
        return bytes_.getvalue()


@functools.cache
def busybox() -> bytes:
    """A layer with a shell and its tools, from busybox-static."""
    tools = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return tar(
        [
            *map(folder, ["bin", "etc", "root", "home", "home/app"]),
            folder("tmp", mode=0o1777),
            file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
            *(symlink(f"bin/{name}", "busybox") for name in tools if name != "busybox"),
            file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:500:600::/home/app:/bin/sh\n"),
            file("etc/group", "root:x:0:\napp:x:600:\nstaff:x:50:\n"),
        ]
    )


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def pack(layer: bytes, packing: str) -> bytes:
    if packing == "zstd":
        return subprocess.check_output(["zstd", "-q1"], input=layer)
    return gzip.compress(layer, 1, mtime=0) if packing == "gzip" else layer


class Image:
    """`settings` are the config's own, such as Cmd. `blobs` has all of its parts, by digest."""

    def __init__(
        self,
        *layers: bytes,
        packing: str = "gzip",
        architecture: str = ARCHITECTURE,
        diff_ids: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        self.layers = layers
        self.blobs: dict[str, bytes] = {}
        self.platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": list(diff_ids or map(digest, layers))}
        self.config = json.dumps(self.platform | {"config": settings, "rootfs": rootfs}).encode()
        self.id = digest(self.config)[7:]
        kind = f"{LAYER}+{packing}" if packing else LAYER
        self.packed = [self._add(pack(layer, packing), kind) for layer in layers]
        config = self._add(self.config, "application/vnd.oci.image.config.v1+json")
        parts = {"config": config, "layers": self.packed}
        self.manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST} | parts).encode()
        self.descriptor = self._add(self.manifest, MANIFEST) | {"platform": self.platform}

    def _add(self, data: bytes, kind: str) -> dict[str, Any]:
        self.blobs[digest(data)] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def layout(self, path: Path, tag: str = "latest") -> str:
        """Adds it to an OCI layout, and gives its reference."""
        (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        for name, data in self.blobs.items():
            (path / "blobs" / name.replace(":", "/")).write_bytes(data)
        index, mark = path / "index.json", {"org.opencontainers.image.ref.name": tag}
        known = json.loads(index.read_text())["manifests"] if index.exists() else []
        others = [one for one in known if one["annotations"] != mark]
        manifests = [*others, self.descriptor | {"annotations": mark}]
        index.write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
        return f"oci:{path}:{tag}"

    def saved(self) -> bytes:
        """As `docker save` writes it, with a link for a layer that comes again."""
        members = [file(f"{self.id}.json", self.config)]
        for number, layer in enumerate(self.layers):
            name, first = f"{number}/layer.tar", self.layers.index(layer)
            members.append(
                file(name, layer) if first == number else symlink(name, f"../{first}/layer.tar")
            )
        names = [info.name for info, _ in members]
        manifest = [{"Config": names[0], "Layers": names[1:], "RepoTags": ["app:v1"]}]
        return tar([*members, file("manifest.json", json.dumps(manifest))])


def index_of(*images: Image) -> bytes:
    manifests = [image.descriptor for image in images]
    return json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).encode()
