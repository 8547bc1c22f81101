"""Root pays for more than others do, so some figures are taken for both."""

import os
import shutil
from collections.abc import Callable

from .measuring import Bench

NOBODY = 65534


def for_each_user(bench: Bench, measure: Callable[[Bench, str, str], None]) -> None:
    """Calls `measure(bench, who, program)` as an ordinary user, and as root if we are root."""
    top = bench.folder.parent
    # A copy, since an ordinary user may be unable to reach the checkout.
    program = str(shutil.copy(bench.sandlock, top / "sandlock"))
    if os.geteuid() != 0:
        measure(bench, "ordinary user", program)
        return
    for path in (top, *top.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    # Root stays only in the saved ids, which exec drops.
    os.setresgid(NOBODY, NOBODY, 0)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        measure(bench, "ordinary user", program)
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        for path in (top, *top.iterdir()):
            os.chown(path, 0, 0)
    measure(bench, "root", program)
