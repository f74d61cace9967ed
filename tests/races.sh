#!/usr/bin/env bash
# Builds with ThreadSanitizer and puts real nodes under load. Arguments go to pytest, and name
# other cluster tests to run so, as in: tests/races.sh cluster/sending/test_delay.py
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing python3:python3 openssl:openssl
use_python_tools
build_preset tsan gantry

export GANTRY=$PWD/build-tsan/gantry GANTRY_SETTINGS=${GANTRY_SETTINGS:-networkLoops=2}
(($# > 0)) || set -- -m long cluster/serving/test_races.py
cd tests
# Some kernels randomise more address bits than ThreadSanitizer allows for.
exec setarch -R pytest -q --timeout 600 "$@"
