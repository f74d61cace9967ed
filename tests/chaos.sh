#!/usr/bin/env bash
# Installs what is missing, builds, and runs 200 failovers in network namespaces. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/tools.sh
. tests/tools.sh

install_missing python3:python3 etcd:etcd-server ip:iproute2 nft:nftables
use_python_tools
build_gantry
PYTHONPATH=tests exec python3 -m chaos "$@"
