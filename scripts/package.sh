# shellcheck shell=bash disable=SC2154
# ./dev package: the .deb, the tarball, the wheel, the npm package and their checksums.

package_needs=(dpkg-dev:dpkg-shlibdeps file:file)

# make_tarball BUILD FOLDER. The C++ library needs the host's shared libraries, so it is left out.
make_tarball() {
  local name stage=$1/package/tarball component
  if ! grep -q '^SANDLOCK_STATIC:INTERNAL=ON' "$1/CMakeCache.txt"; then
    die "the tarball needs static programs; install the static archives that the build named"
  fi
  name=$(<"$1/tarball-name")
  rm -rf "$stage"
  for component in programs manual; do
    cmake --install "$1" --strip --component "$component" --prefix "$stage/$name" >/dev/null
  done
  tar -c -z --owner=0 --group=0 --numeric-owner --sort=name -f "$2/$name.tar.gz" -C "$stage" "$name"
}

make_deb() {
  with_progress "making the .deb" cpack --config build/CPackConfig.cmake -B build/package/deb
  mv build/package/deb/*.deb "$1/"
}

# From a copy with the same relative paths as the checkout, so that the compiler's cache hits.
make_wheel() {
  local stage=$PWD/build/package/wheel
  rm -rf "$stage"
  copy_checkout "$stage/source"
  say "making the wheel"
  # CXX is CMake's choice, and not the compiler that built Python.
  CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$jobs "$venv/bin/pip" wheel -q --no-cache-dir \
    --disable-pip-version-check --no-build-isolation --no-index --no-deps \
    --config-settings=build-dir=build --config-settings=cmake.define.SANDLOCK_CCACHE=ON \
    --wheel-dir "$stage" "$stage/source"
  # Nothing has to be bundled, so this only checks the wheel and gives it its tag.
  with_progress "checking the wheel" \
    "$venv/bin/auditwheel" repair --patcher none --wheel-dir "$1" "$stage"/*.whl
}

make_npm_package() {
  local stage=$PWD/build/package/npm program
  rm -rf "$stage"
  cp -r build/node/sandlock "$stage"
  rm "$stage/bin/sandlock"
  for program in build/bin/* build/node/sandlock/bin/sandlock.node; do
    strip -o "$stage/bin/${program##*/}" "$program"
  done
  with_progress "packing for npm" npm pack --offline --pack-destination "$1" "$stage"
}

task_package() {
  (($# <= 1)) || die "package takes one folder"
  local out=dist
  (($# == 0)) || out=$(cd "$caller_folder" && realpath -m -- "$1")
  develop "${package_needs[@]}"
  compile release programs sandlock_shared sandlock_c npm
  # Made apart, so that the checksums cover this version's files and nothing else.
  local fresh=$PWD/build/package/fresh
  rm -rf "$fresh"
  mkdir -p "$fresh" "$out"
  make_tarball build "$fresh"
  make_deb "$fresh"
  make_wheel "$fresh"
  make_npm_package "$fresh"
  (cd "$fresh" && sha256sum sandlock* >SHA256SUMS)
  mv "$fresh"/* "$out/"
  say "in $out:"
  cat "$out/SHA256SUMS"
}
