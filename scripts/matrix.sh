# shellcheck shell=bash disable=SC2154
# ./dev matrix: what one machine cannot show. Each row is a function, and a shell of its own.

matrix=$PWD/build/matrix
rows=(newest-gcc each-source clang shared-only upgrade debian-13 linux-6.1 linux-6.12 no-userns
  cgroup aarch64)
# The first release, which later ones must be able to take over from.
released=c4f4f53c19ecb7c85d5d9ea46684b4f7c5a00dd1
kernel_tests='tests/boundary tests/network tests/run tests/live tests/pty tests/view tests/project'

need_root() { ((EUID == 0)) || die "this row needs root; run it with sudo"; }

# configure_row NAME OPTION...: a build in which a warning is an error.
configure_row() { configure --preset release -B "$matrix/$1" -DSANDLOCK_WERROR=ON "${@:2}"; }

test_row_build() {
  SANDLOCK_BUILD=$matrix/$1 "$venv/bin/pytest" -q -n "$jobs" --dist worksteal "${@:2}"
}

# newest_package PREFIX: PREFIX-N, for the highest N that apt offers.
newest_package() {
  update_package_lists
  apt-cache search --names-only "^${1//+/\\+}-[0-9]+\$" | cut -d ' ' -f 1 | sort -V | tail -n 1
}

# with_newest_gcc NAME OPTION...: with conda-forge, that is also against the headers of the oldest
# C library that we support.
with_newest_gcc() {
  local compiler flags=() prefix=$matrix/gcc
  develop
  if command -v micromamba >/dev/null; then
    [[ -d $prefix/conda-meta ]] || micromamba create -q -y -p "$prefix" -c conda-forge \
      "gxx_impl_linux-$(uname -m | sed s/x86_64/64/)" "sysroot_linux-$(uname -m | sed s/x86_64/64/)=2.34"
    compiler=$(echo "$prefix"/bin/*-g++)
    flags=(-idirafter /usr/include -idirafter "/usr/include/$(c++ -print-multiarch)")
  else
    compiler=$(newest_package g++)
    need "$compiler"
  fi
  compile release bin/sandlock # some sources are generated
  configure_row "$@"
  "$venv/bin/python" scripts/compile_each.py "$matrix/$1" "$compiler" "${flags[@]}"
}

row_newest_gcc() { with_newest_gcc units; }
# Alone, so that no neighbour hides a missing include.
row_each_source() { with_newest_gcc sources -DSANDLOCK_UNITY=OFF; }

row_clang() {
  local package
  package=$(newest_package clang)
  develop "$package" "${test_needs[@]}"
  configure_row clang -DCMAKE_CXX_COMPILER="${package/clang/clang++}"
  build_in "$matrix/clang"
  echo "with $package"
  test_row_build clang tests/test_native.py tests/run
}

# As on Fedora. The archives vanish only from an overlay in a mount namespace of its own.
row_shared_only() {
  need_root
  develop "${test_needs[@]}"
  rm -rf "$matrix/without-archives"
  mkdir -p "$matrix"/without-archives/{upper,work}
  unshare --mount ./dev matrix --row hide-archives
  readelf --dynamic "$matrix/shared-only/bin/sandlock" | grep -F libseccomp.so
  test_row_build shared-only tests/run/test_{files,lifecycle}.py tests/network/test_names.py \
    tests/e2b/test_files.py -k 'not no_defaults_drops' # which needs a static program
}

row_hide_archives() {
  local libraries layer=$matrix/without-archives
  [[ $(readlink /proc/self/ns/mnt) != $(readlink "/proc/$PPID/ns/mnt") ]] || die "not a row"
  libraries=/usr/lib/$(c++ -print-multiarch)
  mount -t overlay -o "lowerdir=$libraries,upperdir=$layer/upper,workdir=$layer/work" none \
    "$libraries"
  rm -f "$libraries"/lib{seccomp,cap,vterm,cares,cares_static,crypto,ssl,nghttp2,z,zstd,archive}.a
  configure_row shared-only
  build_in "$matrix/shared-only" programs guests
}

row_upgrade() {
  local old=$matrix/released
  develop
  if [[ ! -x $old/build/bin/client ]]; then
    git cat-file -e "$released" || die "this needs the whole history; run \`git fetch --unshallow\`"
    mkdir -p "$old"
    git archive "$released" | tar -x -C "$old"
    # That release lacks an include which GCC 13 needs.
    configure -S "$old" -B "$old/build" -G Ninja -DSANDLOCK_DEVELOP=ON -DCMAKE_BUILD_TYPE=Debug \
      -DCMAKE_CXX_FLAGS_DEBUG='-O0 -w -include cstdint'
    build_in "$old/build" sandlock sandlock_shared
    c++ -std=c++20 -I"$old/include" tests/released/client.cpp -o "$old/build/bin/client" \
      "$old/build/client/libsandlock.so" -Wl,-rpath,"$old/build/client"
  fi
  compile release
  SANDLOCK_RELEASED=$old/build "$venv/bin/pytest" -q tests/matrix/test_upgrade.py
}

row_debian_13() {
  local root=$matrix/debian-13
  need_root
  need git:git
  bootstrap trixie "$root" --variant=minbase --dpkgopt=force-unsafe-io
  copy_checkout "$root/srv/sandlock"
  git init -q "$root/srv/sandlock"
  in_root "$root" 'cd /srv/sandlock
    ./dev run -- echo hello
    c++ --version | head -n 1
    ./dev test' 2>&1 | tee "$root/output"
  if grep -qE ': warning: |CMake Warning' "$root/output"; then die "the build has warnings"; fi
}

# on_debians_kernel SUITE COMMAND
on_debians_kernel() {
  need_root
  [[ $(uname -m) == x86_64 ]] || die "this row needs an x86_64 machine"
  develop "${package_needs[@]}"
  compile release
  guest_root "$1" amd64
  boot "$1" amd64 build "$2"
}

kernel_job="pytest_as root tests/matrix/test_deb.py
  pytest_as user $kernel_tests tests/matrix/test_real_work.py"

row_linux_6_1() { on_debians_kernel bookworm "$kernel_job"; }
row_linux_6_12() { on_debians_kernel trixie "$kernel_job"; }

row_no_userns() {
  on_debians_kernel bookworm 'sysctl -q kernel.unprivileged_userns_clone=0
    pytest_as user tests/matrix/test_no_userns.py tests/run/test_{files,lifecycle}.py'
}

# On one core: enabling a controller patches the kernel's code, which can hang two emulated ones.
row_cgroup() {
  guest_cores=1 on_debians_kernel bookworm 'mount -t cgroup2 none /sys/fs/cgroup
    pytest_as root tests/matrix/test_cgroup.py'
}

row_aarch64() {
  local root=$matrix/bookworm-arm64/root
  need_root
  develop g++-aarch64-linux-gnu qemu-user:qemu-aarch64
  guest_root bookworm arm64
  configure_row aarch64 --toolchain "$PWD/cmake/aarch64.cmake" -DSANDLOCK_TARGET_ROOT="$root"
  build_in "$matrix/aarch64" programs guests unit-tests
  boot bookworm arm64 "$matrix/aarch64" \
    'pytest_as user tests/test_native.py::test_unit_tests tests/run tests/boundary \
      tests/view/test_{by_name,brokered_calls}.py'
}

# pytest's last summary, or else the last line.
last_word() { { grep -E '^[0-9]+ (passed|failed)' "$1" || tail -n 1 "$1"; } | tail -n 1; }

task_matrix() {
  if [[ ${1:-} == --row ]]; then
    "row_${2//[-.]/_}"
    return
  fi
  local name names=("$@") table failed=0 result start log
  (($#)) || names=("${rows[@]}")
  for name in "${names[@]}"; do
    [[ " ${rows[*]} " == *" $name "* ]] || die "there is no row '$name'; there are: ${rows[*]}"
  done
  mkdir -p "$matrix"
  printf -v table '%-12s %-7s %7s  %s\n' ROW RESULT TIME 'LAST WORD'
  for name in "${names[@]}"; do
    log=$matrix/$name.log start=$SECONDS result=ok
    say "$name: the output goes to ${log#"$PWD/"}"
    ./dev matrix --row "$name" </dev/null &>"$log" || result=FAILED failed=1
    [[ $result == ok ]] || tail -n 40 "$log" >&2
    printf -v table '%s%-12s %-7s %5d s  %s\n' "$table" "$name" "$result" $((SECONDS - start)) \
      "$(last_word "$log" | cut -c -70)"
  done
  printf '%s' "$table"
  return "$failed"
}
