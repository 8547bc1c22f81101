# shellcheck shell=bash disable=SC2154
# Debian roots for ./dev matrix: one to build in, and others to boot under qemu.

guest_packages=('?essential' base-passwd busybox-static kmod mount netbase procps iproute2 mawk
  python3 strace tmux vim less git make curl zsh)
# For tests of real tools, which take too long on an emulated foreign processor.
native_guest_packages=(gcc gdb libc6-dev nodejs apparmor)

# The mirror that this machine takes Debian from. Where it has none, mmdebstrap uses its default.
debian_mirror() {
  # shellcheck disable=SC2016 # these are apt's variables
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1
}

# bootstrap SUITE FOLDER OPTION...
bootstrap() {
  local mirror
  need mmdebstrap:mmdebstrap debian-archive-keyring
  mirror=$(debian_mirror)
  rm -rf "$2"
  mmdebstrap --quiet --mode=root "${@:3}" "$1" "$2" ${mirror:+"$mirror"} </dev/null
}

# in_root FOLDER COMMAND: runs a shell command there, with this machine's network and its settings
# for reaching packages. Not chroot, since the kernel gives that no user namespaces.
in_root() {
  local root=$1 file bundle=/etc/ssl/host-certificates.crt variable passed=()
  for file in /etc/resolv.conf /etc/hosts /etc/pip.conf; do
    [[ ! -e $file ]] || cp -L --remove-destination "$file" "$root$file"
  done
  install -D -m 644 "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root$bundle"
  for variable in {http,https,no}_proxy PIP_INDEX_URL NPM_CONFIG_REGISTRY; do
    [[ -z ${!variable:-} ]] || passed+=("$variable=${!variable}")
  done
  # shellcheck disable=SC2016 # the inner shell expands them
  unshare --mount --pid --fork --kill-child env -i "${passed[@]}" HOME=/root \
    PATH=/usr/sbin:/usr/bin:/sbin:/bin PIP_CERT=$bundle NODE_EXTRA_CA_CERTS=$bundle \
    SANDLOCK_TEST_PATIENCE="${SANDLOCK_TEST_PATIENCE:-30}" bash -ec '
      mount --bind "$1" "$1"
      cd "$1"
      mount --rbind /dev dev
      mount --rbind /sys sys
      mount -t proc proc proc
      pivot_root . mnt
      umount --lazy /mnt
      bash -ec "$2"' bash "$root" "$2"
}

# guest_root SUITE ARCH: makes $matrix/SUITE-ARCH, with root/, root.img, vmlinuz and initrd.
# The packages are only unpacked, so that a foreign architecture needs no emulator here.
guest_root() {
  local place=$matrix/$1-$2 packages=("${guest_packages[@]}" "linux-image-$2")
  local root=$place/root
  if [[ $2 == amd64 ]]; then
    packages+=("${native_guest_packages[@]}")
  else
    packages+=("${library_needs[@]}" catch2 libstdc++6)
  fi
  [[ $(cat "$place/packages" 2>/dev/null) != "${packages[*]}" ]] || return 0
  need e2fsprogs:mkfs.ext4 kmod:depmod cpio:cpio xz-utils:xz
  mkdir -p "$place"
  # shellcheck disable=SC2016 # mmdebstrap's shell expands them
  bootstrap "$1" "$root" --variant=extract --architectures="$2" "${packages[@]/#/--include=}" \
    --setup-hook='for f in bin sbin lib lib64; do mkdir -p "$1/usr/$f"; ln -s usr/$f "$1/$f"; done'
  # What the packages' own scripts would have done.
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  echo '127.0.0.1 localhost' >"$root/etc/hosts"
  echo 'nameserver 127.0.0.1' >"$root/etc/resolv.conf"
  cp "$root/usr/share/libc-bin/nsswitch.conf" "$root/etc/"
  ln -s mawk "$root/usr/bin/awk"
  ln -s vim.basic "$root/usr/bin/vim"
  [[ ! -e $root/usr/bin/gcc ]] || ln -s gcc "$root/usr/bin/cc"
  mkdir -p "$root/checkout"
  cp "$root"/boot/vmlinuz-* "$place/vmlinuz"
  make_initrd "$root" "$place/initrd"
  rm -f "$place/root.img"
  mkfs.ext4 -q -d "$root" "$place/root.img" 6G >/dev/null
  echo "${packages[*]}" >"$place/packages"
}

# make_initrd ROOT FILE: just enough to mount the first disk.
make_initrd() {
  local release stage=$2.d module number=100
  release=$(basename "$1"/usr/lib/modules/*)
  depmod -b "$1" "$release"
  rm -rf "$stage"
  mkdir -p "$stage"/{modules,dev,root}
  cp "$1/usr/bin/busybox" "$stage/"
  # They are numbered, since each needs those before it.
  while read -r module; do
    number=$((number + 1))
    xz -dcf <"$module" >"$stage/modules/$number.ko"
  done < <(modprobe -d "$1" -S "$release" -C /dev/null --show-depends \
    -a virtio_pci virtio_blk crc32c_generic ext4 | awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
  install -m 755 scripts/guest/initrd.sh "$stage/init"
  (cd "$stage" && find . | cpio --quiet -o -H newc) >"$2"
}

# boot SUITE ARCH BUILD COMMAND: runs a shell command as root in a guest with no network card, and
# gives its status. /checkout holds the tests, and the packages of BUILD.
boot() {
  local place=$matrix/$1-$2 machine=(qemu-system-x86_64 -M q35 -cpu Nehalem) console=ttyS0
  local disk=$place/checkout
  if [[ $2 == arm64 ]]; then
    need qemu-system-arm:qemu-system-aarch64
    machine=(qemu-system-aarch64 -M virt -cpu cortex-a72) console=ttyAMA0
  else
    need qemu-system-x86:qemu-system-x86_64
  fi
  rm -rf "$disk" "$disk.img"
  copy_checkout "$disk"
  mkdir -p "$disk"/{dist,build/tests}
  make_tarball "$3" "$disk/dist"
  [[ $3 != build ]] || make_deb "$disk/dist"
  cp -r "$3"/tests/{guests,unit-tests} "$disk/build/tests/"
  "$venv/bin/pip" install -q --disable-pip-version-check --no-compile --root-user-action=ignore \
    --constraint tests/requirements.txt --target "$disk/site" pytest-{xdist,timeout} pyte
  echo "$4" >"$disk/job"
  chmod -R a+rX "$disk"
  mkfs.ext4 -q -d "$disk" "$disk.img" 1G >/dev/null
  timeout 3h "${machine[@]}" -accel tcg,thread=multi -m 4G \
    -smp "${guest_cores:-$((jobs > 4 ? 4 : jobs))}" \
    -nic none -display none -monitor none -serial stdio -no-reboot \
    -drive "file=$place/root.img,if=virtio,format=raw,snapshot=on" \
    -drive "file=$disk.img,if=virtio,format=raw,snapshot=on" \
    -kernel "$place/vmlinuz" -initrd "$place/initrd" \
    -append "console=$console loglevel=1 panic=-1 mitigations=off" </dev/null |
    sed -u 's/\r$//' | tee "$place/console"
  grep -qx 'guest status 0' "$place/console"
}
