#!/bin/bash
# A guest's init: it sets the machine up, runs /checkout/job, and switches off.
set -e
export PATH=/usr/sbin:/usr/bin HOME=/root
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t securityfs security /sys/kernel/security
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm /dev/mqueue
mount -t devpts -o ptmxmode=666 pts /dev/pts
# The tests store workspaces there, and before Linux 6.6 tmpfs has no extended attributes.
mkdir -m 1777 /checkout/shm
mount --bind /checkout/shm /dev/shm
mount -t tmpfs -o mode=755 run /run
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
chmod 666 /dev/{null,zero,full,random,urandom,tty,ptmx}
ip link set lo up
sysctl -q kernel.yama.ptrace_scope=1

cd /checkout
mkdir -p /opt/sandlock
tar -x --strip-components=1 -f dist/*.tar.gz -C /opt/sandlock
export SANDLOCK_BIN=/opt/sandlock/bin/sandlock PYTHONPATH=/checkout/site
export SANDLOCK_TEST_GUEST=1 SANDLOCK_TEST_PATIENCE=120
# Only root can leave Python's byte code, without which each start takes seconds.
python3 -c 'import asyncio, ctypes, http.server, pty, pyte, pytest, xdist.plugin, execnet'

# shellcheck disable=SC2317 # the job calls it
pytest_as() {
  local wrapper=()
  [[ $1 == root ]] || wrapper=(tests/as-user)
  "${wrapper[@]}" python3 -m pytest -q -n "$(nproc)" --dist worksteal --timeout 900 --tb short \
    --color no "${@:2}"
}
export -f pytest_as

uname -srm
set +e
bash -e job </dev/null 2>&1 | cat
echo "guest status ${PIPESTATUS[0]}"
busybox poweroff -f
