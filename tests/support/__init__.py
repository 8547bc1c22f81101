"""What the black-box tests, the soak and the benchmarks share."""

from .host import (
    BUILD,
    IS_ROOT,
    PYTHON,
    REAL_HOME,
    REAL_PATH,
    ROOT,
    SANDLOCK,
    SANITIZED,
    guest,
    has_user_namespaces,
    landlock_abi,
    require,
    tool,
)
from .processes import alive, children, descendants, process_stat
from .program import Result, Sandlock
from .terminal import Shell, Terminal
from .waiting import PATIENCE, read_line, wait_for, wait_for_file, wait_gone, wait_running

__all__ = [
    "BUILD",
    "IS_ROOT",
    "PATIENCE",
    "PYTHON",
    "REAL_HOME",
    "REAL_PATH",
    "ROOT",
    "SANDLOCK",
    "SANITIZED",
    "Result",
    "Sandlock",
    "Shell",
    "Terminal",
    "alive",
    "children",
    "descendants",
    "guest",
    "has_user_namespaces",
    "landlock_abi",
    "process_stat",
    "read_line",
    "require",
    "tool",
    "wait_for",
    "wait_for_file",
    "wait_gone",
    "wait_running",
]
