#!/busybox sh
# shellcheck shell=sh
# A guest's first program: it mounts the root and the checkout.
set -e
for module in /modules/*; do /busybox insmod "$module" || true; done # one may need another processor
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 /dev/vdb /root/checkout
exec /busybox switch_root /root /bin/bash /checkout/scripts/guest/init.sh
