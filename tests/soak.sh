#!/usr/bin/env bash
# Installs what is missing, builds, and runs a 30-minute soak that looks for leaks. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing python3:python3
use_python_tools
build_gantry
PYTHONPATH=tests exec python3 -m soak "$@"
