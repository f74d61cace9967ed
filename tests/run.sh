#!/usr/bin/env bash
# Installs what is missing, builds, and runs the unit tests (plain, then under ASan and UBSan)
# and the cluster tests. Arguments go to pytest, as in: tests/run.sh -m "not jvm"
set -uo pipefail
cd "$(dirname "$0")/.." || exit
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing libcmocka-dev ca-certificates ninja:ninja-build python3:python3 \
    javac:default-jdk-headless mvn:maven go:golang-go etcd:etcd-server haproxy:haproxy \
    systemctl:systemd dpkg-shlibdeps:dpkg-dev file:file groff:groff-base \
    chromium:chromium promtool:prometheus \
    debootstrap:debootstrap ip:iproute2 nft:nftables openssl:openssl || exit
use_python_tools || exit

cores=$(nproc)
results=$PWD/build/results
status=0
rm -rf "$results"
mkdir -p "$results"

step() {
    echo "== $1 (at $SECONDS s)"
}

# usage: build FOLDER [CMAKE_OPTION...]
build() {
    local generator=()
    [[ -f $1/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -B "$@" "${generator[@]}" -DGANTRY_TESTS=ON -DGANTRY_WERROR="${WERROR:-OFF}" \
        >/dev/null || return
    cmake --build "$1" -j "$cores" | sed -E '/^\[[ 0-9/%]+\] /d'
}

unit_tests() {
    ctest --test-dir "$1" -j "$cores" --timeout 300 --output-on-failure --no-tests=error \
        --output-junit "$results/$1.xml"
}

step "Building, and fetching the official clients"
(cd tests && python3 -m harness.prepare) &
preparing=$!
build build || status=1
build build-sanitized -DGANTRY_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG="-O1 -g1" || status=1
wait $preparing || status=1
((status == 0)) || exit 1

step "Unit tests"
unit_tests build || status=1
step "Unit tests under ASan and UBSan"
unit_tests build-sanitized || status=1

step "Fuzz targets, briefly"
tests/fuzz/run.sh 5 || status=1

step "Cluster tests"
# These mostly wait, so there are more workers than cores.
(cd tests && pytest -q -n $((cores < 6 ? cores + 2 : 8)) --dist worksteal --timeout 400 \
    --durations 10 --junitxml "$results/cluster.xml" "$@") || status=1

step "Total"
python3 tests/summary.py "$results"/{build,build-sanitized,cluster}.xml || status=1
exit $status
