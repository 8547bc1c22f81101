"""A prefix that runs a command in a network namespace with nothing but loopback."""

from support import IS_ROOT

_UNSHARE = ["unshare", "--net"] + ([] if IS_ROOT else ["--map-current-user", "--keep-caps"])
_DROP = "" if IS_ROOT else "setpriv --inh-caps=-all --ambient-caps=-all"
OFFLINE = [*_UNSHARE, "sh", "-ec", f'PATH=$PATH:/sbin ip link set lo up; exec {_DROP} "$@"', "sh"]
