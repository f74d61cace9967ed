#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests: plain, and under the sanitizers.
# Arguments go to pytest and choose the cluster tests, as in: tests/run.sh -m "not jvm"
# With STRICT=ON a compiler's warning or a skipped test fails the run.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing libcmocka-dev ca-certificates ninja:ninja-build python3:python3 \
    clang:clang libclang-rt-dev \
    javac:default-jdk-headless mvn:maven go:golang-go etcd:etcd-server haproxy:haproxy \
    systemctl:systemd dpkg-shlibdeps:dpkg-dev file:file groff:groff-base \
    chromium:chromium node:nodejs npm:npm promtool:prometheus \
    debootstrap:debootstrap ip:iproute2 nft:nftables openssl:openssl || exit
use_python_tools || exit

# These reach most of the code that handles clients' requests, and take little time.
under_asan=(cluster/{sending,consuming,access,sdks}
    cluster/serving/test_{refusals,network_loops}.py
    cluster/replication/test_{failover_schedules,replication}.py
    cluster/sdks/test_{python_sdk,messages,replicas}.py
    cluster/storage/test_{durability,repair}.py cluster/compatibility/test_recorded_frames.py
    -k "not while_100000_messages and not never_acknowledges_leaves_room")

cores=$(nproc)
results=$PWD/build/results
reports=()
status=0
rm -rf "$results"
mkdir -p "$results"

step() {
    echo "== $1 (at $SECONDS s)"
}

# The store's tests often wait for its threads, so more run than there are cores.
# usage: unit_tests FOLDER
unit_tests() {
    reports+=("$results/$1.xml")
    ctest --test-dir "$1" -j $((cores + 2)) --timeout 300 --output-on-failure --no-tests=error \
        --test-output-size-passed 10000000 --output-junit "${reports[-1]}"
}

# These mostly wait, so there are more workers than cores.
# usage: cluster_tests REPORT [PYTEST_OPTION...]
cluster_tests() {
    reports+=("$results/$1.xml")
    (cd tests && pytest -q -n $((cores < 6 ? cores + 2 : 8)) --dist loadfile \
        --no-loadscope-reorder --timeout 400 --durations 10 --junitxml "${reports[-1]}" "${@:2}")
}

step "Building, and fetching the official clients"
(cd tests && python3 -m harness.prepare) &
preparing=$!
build_preset dev all -DGANTRY_WERROR="${STRICT:-OFF}" || status=1
wait $preparing || status=1
((status == 0)) || exit 1

step "Cluster tests, while the sanitized programs are built"
(
    renice -n 19 -p $BASHPID >/dev/null
    build_preset asan all && build_preset tsan gantry && build_target dev gantry-fuzz
) >"$results/building.log" 2>&1 &
building=$!
cluster_tests cluster "$@" || status=1
wait $building || { cat "$results/building.log"; exit 1; }

step "Unit tests"
unit_tests build || status=1
step "Unit tests under ASan and UBSan"
unit_tests build-asan || status=1

step "Fuzz targets, briefly"
tests/fuzz/run.sh 5 || status=1

if (($# == 0)); then
    step "Cluster tests under ASan and UBSan"
    GANTRY=$PWD/build-asan/gantry cluster_tests cluster-asan -m "not long and not jvm" \
        "${under_asan[@]}" || status=1
    step "A group under ThreadSanitizer"
    reports+=("$results/cluster-tsan.xml")
    tests/races.sh -m long -k tls_with_network_loops cluster/serving/test_races.py \
        --junitxml "${reports[-1]}" || status=1
fi

step "Total"
[[ ${STRICT:-OFF} == OFF ]] || reports+=(--strict)
python3 tests/summary.py "${reports[@]}" || status=1
exit $status
