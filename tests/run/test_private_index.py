"""Root's runs keep /etc's listings between runs; what is private must never be judged from them."""

import subprocess

from support import SANDLOCK, has_user_namespaces, require

# A folder's listing is kept only once it is two seconds old, so the test waits for the index.
SCRIPT = """
mount -t tmpfs none /run && mount -t tmpfs -o mode=755 none /etc || exit 9
mkdir /etc/app; echo open >/etc/app/open; echo later >/etc/app/later; chmod -R a+rX /etc
show() { "$0" run -- /bin/sh -c 'cat /etc/app/* 2>/dev/null; echo --'; }
until grep -qs later/ /run/sandlock/etc.index; do show >/dev/null; sleep 0.1; done
show
chmod 600 /etc/app/later; show
(umask 077; echo new >/etc/app/new); show
echo junk >/run/sandlock/etc.index; show
"""


def test_a_changed_mode_or_a_new_file_is_seen_at_once():
    require(has_user_namespaces(), "user namespaces")
    command = ["unshare", "-Urm", "/bin/sh", "-c", SCRIPT, SANDLOCK]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert result.stdout.split() == ["later", "open", "--", *["open", "--"] * 3]
