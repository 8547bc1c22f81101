"""Container images."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import _native
from ._command import StrPath, encode


@dataclass(frozen=True)
class ImageConfig:
    """How an image expects to be run. `env` holds "KEY=VALUE"."""

    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    working_dir: str | None = None

    def default_cmd(self) -> list[str]:
        """What `sandlock run --image` runs when it is given no command."""
        return list(self.entrypoint + self.cmd or ("/bin/sh",))


@dataclass(frozen=True)
class Image:
    """What `pull_image` gives, for `Sandbox(image=...)`. It stays the same if its tag moves."""

    rootfs: str
    config: ImageConfig = field(default_factory=ImageConfig)


def pull_image(reference: str, cache_dir: StrPath | None = None) -> Image:
    """Fetches and unpacks an image, unless it is in `cache_dir`, or with none in your own store."""
    store = b"" if cache_dir is None else encode(cache_dir)
    rootfs, entrypoint, cmd, env, folder = _native.pull_image(encode(reference), store)
    return Image(rootfs, ImageConfig(tuple(entrypoint), tuple(cmd), tuple(env), folder))
