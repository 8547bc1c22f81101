"""Policy options as attributes. The library's table says what each is, and checks its values."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, cast

from . import _native
from ._command import Env, StrPath, assignments, encode, milliseconds
from ._image import Image
from .exceptions import PolicyError


class BranchAction(Enum):
    """What becomes of the writes to a copy-on-write workdir."""

    COMMIT = "commit"
    ABORT = "abort"
    KEEP = "keep"
    DEFER = "defer"


class _Action:
    """An option that reads as its default until it is set, since the two can differ in effect."""

    def __init__(self, default: BranchAction) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, options: object, owner: type) -> BranchAction:
        if options is None:
            return cast(BranchAction, None)  # what the dataclass passes when it is not given
        return cast(BranchAction, vars(options)[self._name] or self._default)

    def __set__(self, options: object, action: BranchAction | None) -> None:
        vars(options)[self._name] = action


_ON_EXIT = cast(BranchAction, _Action(BranchAction.COMMIT))
_ON_ERROR = cast(BranchAction, _Action(BranchAction.ABORT))


class Protection(IntEnum):
    """What `allow_degraded` and `disable` take, besides names such as "fs-refer"."""

    FS_REFER = 0
    FS_TRUNCATE = 1
    NET_TCP = 2
    FS_IOCTL_DEV = 3
    SIGNAL_SCOPE = 4
    ABSTRACT_UNIX_SOCKET_SCOPE = 5


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """The type of each option. sandlock(1) describes them."""

    fs_readable: Sequence[StrPath] = field(default_factory=list)
    fs_writable: Sequence[StrPath] = field(default_factory=list)
    fs_denied: Sequence[StrPath] = field(default_factory=list)
    fs_hidden: Sequence[StrPath] = field(default_factory=list)
    fs_protected: Sequence[StrPath] = field(default_factory=list)
    fs_excepted: Sequence[StrPath] = field(default_factory=list)
    fs_broker: bool = False
    no_defaults: bool = False

    workdir: StrPath | None = None
    on_exit: BranchAction = _ON_EXIT
    on_error: BranchAction = _ON_ERROR
    from_snapshot: str | None = None
    workspace: str | None = None
    image: Image | str | None = None
    fs_storage: StrPath | None = None
    isolate: bool = False
    as_project: bool = False
    private_home: bool = False
    home_caches: Sequence[StrPath] = field(default_factory=list)
    home_files: Env = field(default_factory=dict)
    chroot: StrPath | None = None
    fs_mount: Mapping[str, StrPath] = field(default_factory=dict)
    uid: int | None = None
    gid: int | None = None

    net_allow: Sequence[str] = field(default_factory=list)
    net_deny: Sequence[str] = field(default_factory=list)
    net_allow_bind: Sequence[str | int] = field(default_factory=list)
    net_deny_bind: Sequence[str | int] = field(default_factory=list)
    net_local: bool = False
    net_private: bool = False
    publish: Sequence[str | int] = field(default_factory=list)
    port_remap: bool = False
    unix_allow: Sequence[StrPath] = field(default_factory=list)

    secrets: Sequence[str] = field(default_factory=list)
    http_allow: Sequence[str] = field(default_factory=list)
    http_deny: Sequence[str] = field(default_factory=list)
    http_ports: Sequence[int] = field(default_factory=list)
    credentials: Sequence[str] = field(default_factory=list)
    http_auth: Sequence[str] = field(default_factory=list)
    http_ca: StrPath | None = None
    http_key: StrPath | None = None
    http_inject_ca: Sequence[StrPath] = field(default_factory=list)
    http_ca_out: StrPath | None = None

    max_memory: str | int | None = None
    max_processes: int | None = None
    max_cpu_time: float | str | None = None
    max_cpu: int | None = None
    max_disk: str | int | None = None
    max_open_files: int | None = None
    max_file_size: str | int | None = None
    cpu_cores: Sequence[int] = field(default_factory=list)
    no_coredump: bool = False

    env: Env = field(default_factory=dict)
    clean_env: bool = False
    cwd: StrPath | None = None
    grace: float | str | None = None

    adjustable: bool = False
    adjustable_net: bool = False
    ask: bool = False
    ask_timeout: float | str | None = None
    audit: StrPath | None = None
    audit_args: bool = False

    extra_deny_syscalls: Sequence[str] = field(default_factory=list)
    extra_allow_syscalls: Sequence[str] = field(default_factory=list)
    allow_degraded: Sequence[str | Protection] = field(default_factory=list)
    disable: Sequence[str | Protection] = field(default_factory=list)
    explain: bool = False


TABLE = _native.options()
_DEFAULTS = vars(Options())
_SEPARATORS = {"variable": "=", "mount": ":"}


def changed_options(options: Options) -> dict[str, Any]:
    values = vars(options)
    return {name: values[name] for name, default in _DEFAULTS.items() if values[name] != default}


def _text(kind: str, value: Any) -> bytes:
    if (kind == "switch") != isinstance(value, bool):
        raise PolicyError("expected True or False" if kind == "switch" else "a bool is no value")
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, BranchAction) and kind == "action":
        return encode(value.value)
    if isinstance(value, Image):
        return b"unpacked:" + os.path.dirname(encode(value.rootfs))
    if isinstance(value, Protection):
        return encode(value.name.lower().replace("_", "-"))
    if isinstance(value, int | float) and kind == "duration":
        return encode(f"{milliseconds('it', value)}ms")
    return encode(str(value) if isinstance(value, int) and kind != "path" else value)


def _texts(kind: str, is_list: bool, value: Any) -> list[bytes]:
    if kind in _SEPARATORS:
        return assignments(value, _SEPARATORS[kind].encode())
    # A lone string is one value: its first character would grant "/".
    if not is_list or isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [_text(kind, value)]
    if iter(value) is value:
        raise PolicyError("an iterator would be empty for the second command; give a list")
    return [_text(kind, item) for item in value]


def to_native(values: Mapping[str, Any]) -> _native.Policy:
    policy = _native.Policy()
    for name, kind, is_list in TABLE:
        if values.get(name) is None:
            continue
        try:
            for text in _texts(kind, is_list, values[name]):
                policy.set(name, text)
        except PolicyError as error:
            raise PolicyError(f"{name}: {error}") from None
    return policy


def _pairs(texts: list[str], separator: str) -> dict[str, str]:
    pairs = {}
    for key, found, value in (text.partition(separator) for text in texts):
        # A bare name passes the caller's variable through.
        if found or key in os.environ:
            pairs[key] = value if found else os.environ[key]
    return pairs


def from_native(policy: _native.Policy) -> dict[str, Any]:
    readers: dict[str, Any] = {"switch": bool, "number": int, "action": BranchAction}
    values: dict[str, Any] = {}
    for name, kind, is_list in TABLE:
        texts = policy.get(name)
        if texts and kind in _SEPARATORS:
            values[name] = _pairs(texts, _SEPARATORS[kind])
        elif texts:
            items = [readers.get(kind, str)(text) for text in texts]
            values[name] = items if is_list else items[0]
    return values
