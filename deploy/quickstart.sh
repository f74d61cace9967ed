#!/bin/sh
# Installs what is missing, builds GantryMQ, and passes a text file through a cluster of three
# nodes. The cluster and its data are gone when this ends.
#
# Usage: deploy/quickstart.sh [TEXT_FILE]
# GANTRY names a program to use instead of building one. PORT and NODE_PORT move the cluster.
set -eu

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
file=${1:-$root/LICENSE}
# Not the usual ports, so that a cluster that is already running does not get in the way.
port=${PORT:-19876}
node_port=${NODE_PORT:-20911}

if [ ! -f "$file" ] || [ ! -r "$file" ]; then
    echo "Cannot read $file. Usage: $0 [TEXT_FILE]" >&2
    exit 2
fi

step() {
    printf '\n== %s\n' "$*"
}

show() {
    printf '$ gantry %s\n' "$*"
    "$GANTRY" "$@"
}

if [ -z "${GANTRY:-}" ]; then
    step "Building, which takes about a minute"
    "$root/deploy/install-packages.sh"
    cmake -S "$root" -B "$root/build" --log-level=WARNING
    cmake --build "$root/build" --target gantry --parallel "$(nproc)" >/dev/null
    GANTRY=$root/build/gantry
fi

work=$(mktemp -d "${TMPDIR:-/var/tmp}/gantry-quickstart.XXXXXX")
cluster=""
clean_up() {
    if [ -n "$cluster" ] && kill "$cluster" 2>/dev/null; then
        wait "$cluster" || true
    fi
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' HUP INT TERM

step "Starting a nameserver and three nodes"
: >"$work/output"
"$GANTRY" cluster --dir "$work" --port "$port" --node-port "$node_port" >"$work/output" 2>&1 &
cluster=$!
until grep ' ready on ' "$work/output"; do
    if ! kill -0 "$cluster" 2>/dev/null; then
        cat "$work/output" >&2
        echo "The cluster did not start. This script takes other ports in PORT and NODE_PORT." >&2
        exit 1
    fi
    sleep 0.1
done
export NAMESRV_ADDR="127.0.0.1:$port"

step "Sending each line of $file as a message"
show topic create quickstart
show produce quickstart "$file" --keep-empty

step "Reading them back"
echo '$ gantry consume quickstart | head'
"$GANTRY" consume quickstart >"$work/received"
head "$work/received"
# Line ends and a byte order mark are no part of a message.
LC_ALL=C sed '1s/^\xEF\xBB\xBF//; s/\r$//' "$file" | LC_ALL=C grep -a '' | cmp - "$work/received"
echo "..."
echo "All $(wc -l <"$work/received") lines came back, unchanged and in order."

step "Every node has a copy"
show status

step "Next"
echo "Run '$GANTRY cluster' for a cluster that stays, and point any RocketMQ client at 127.0.0.1:9876."
