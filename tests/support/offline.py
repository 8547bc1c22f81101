"""Prefixes that run a command in a network namespace with nothing but loopback."""

from support import IS_ROOT

_UNSHARE = ["unshare", "--net"] + ([] if IS_ROOT else ["--map-current-user", "--keep-caps"])
_DROP = "" if IS_ROOT else "setpriv --inh-caps=-all --ambient-caps=-all"
_LOOPBACK = "PATH=$PATH:/sbin ip link set lo up"
OFFLINE = [*_UNSHARE, "sh", "-ec", f'{_LOOPBACK}; exec {_DROP} "$@"', "sh"]
# Its daemons and its System V objects end with it, too. The shell stays, to reap them.
_OWN_PROCESSES = ["--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
OFFLINE_AND_ALONE = [
    *_UNSHARE,
    *_OWN_PROCESSES,
    "sh",
    "-ec",
    f'{_LOOPBACK}; {_DROP} "$@"; exit',
    "sh",
]
