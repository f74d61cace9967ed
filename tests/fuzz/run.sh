#!/usr/bin/env bash
# Builds the fuzz targets and runs them side by side, under ASan and UBSan.
# usage: tests/fuzz/run.sh [SECONDS [TARGET...]]
# What they learn stays in build/fuzz/corpus, and an input that fails goes to build/fuzz/failed.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing clang:clang libclang-rt-dev libcmocka-dev python3:python3 || exit
use_python_tools || exit

seconds=${1:-600}
work=build/fuzz
build_preset dev gantry-fuzz -DGANTRY_WERROR="${STRICT:-OFF}" || exit
mkdir -p $work/failed
PYTHONPATH=tests python3 tests/fuzz/seeds.py $work/corpus || exit

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(build/tests/fuzz/gantry-fuzz)
pids=()
for target in "${targets[@]}"; do
    build/tests/fuzz/gantry-fuzz --target="$target" -max_total_time="$seconds" -max_len=8192 \
        -timeout=120 -print_final_stats=1 -print_funcs=0 -artifact_prefix="$work/failed/$target-" \
        "$work/corpus/$target" >"$work/$target.log" 2>&1 &
    pids+=($!)
done

status=0
for i in "${!targets[@]}"; do
    log=$work/${targets[i]}.log
    if wait "${pids[i]}"; then
        printf '%-14s %10s inputs, %s edges\n' "${targets[i]}" \
            "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
            "$(grep -o 'cov: [0-9]*' "$log" | tail -n 1 | cut -c 6-)"
    else
        echo "${targets[i]} FAILED:"
        grep -v '^#[0-9]' "$log" | tail -n 60
        status=1
    fi
done
exit $status
