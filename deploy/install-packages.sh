#!/bin/sh
# Installs the Debian or Ubuntu packages that building GantryMQ needs, and any others named as
# arguments. Does nothing, and needs no privileges, when they are all there.
set -eu

build_packages="gcc libc6-dev make cmake pkg-config libevent-dev libssl-dev libdeflate-dev
libmsgpack-dev libyaml-dev liblz4-dev libzstd-dev libnghttp2-dev libprotobuf-c-dev
protobuf-c-compiler protobuf-compiler libcurl4-openssl-dev libexpat1-dev"

if ! command -v dpkg-query >/dev/null; then
    echo "This system has no dpkg. Going on, in the hope that it has its own builds of:" >&2
    echo "$build_packages $*" >&2
    exit 0
fi

missing=""
for package in $build_packages "$@"; do
    case $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) in
    installed\ * | *\ installed\ *) ;;
    *) missing="$missing $package" ;;
    esac
done
[ -n "$missing" ] || exit 0

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. As root, run: apt-get install$missing" >&2
        exit 1
    fi
}

echo "Installing$missing"
# One unreachable source fails the update, though the others may have all we need.
as_root apt-get update -qq || true
# shellcheck disable=SC2086 # The list is meant to be split.
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 $missing
