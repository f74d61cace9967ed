# shellcheck shell=bash
# Sourced from the project's root by the scripts that run tests and linters.

cache=${GANTRY_TEST_CACHE:-$HOME/.cache/gantry-tests}
PATH=$PATH:/usr/sbin:/usr/local/go/bin

# The linters and the tests install their tools side by side, and must take turns.
in_turn() {
    mkdir -p "$cache" && (flock 9 && "$@" 9>&-) 9>"$cache/$1.lock"
}

# Installs each PACKAGE, and the package of each COMMAND:PACKAGE whose command is missing.
install_missing() {
    local packages=() wanted
    for wanted in "$@"; do
        if [[ $wanted != *:* ]] || ! command -v "${wanted%%:*}" >/dev/null; then
            packages+=("${wanted#*:}")
        fi
    done
    in_turn sh deploy/install-packages.sh "${packages[@]}"
}

install_python_tools() {
    local venv=$cache/venv
    ! cmp -s tests/requirements.txt "$venv/requirements.txt" || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv || return
    python3 -m venv "$venv" || return
    "$venv/bin/pip" install -q --disable-pip-version-check -r tests/requirements.txt || return
    cp tests/requirements.txt "$venv/"
}

# Puts the pinned Python tools on PATH, in a virtual environment outside the tree.
use_python_tools() {
    in_turn install_python_tools && PATH=$cache/venv/bin:$PATH
}

# usage: build_target PRESET TARGET
build_target() {
    cmake --build --preset "$1" --target "$2" -j "$(nproc)" | sed -E '/^\[[ 0-9/%]+\] /d'
}

# A folder that is already configured keeps its generator.
# usage: build_preset PRESET TARGET [CMAKE_OPTION...]
build_preset() {
    install_missing ninja:ninja-build || return
    CMAKE_GENERATOR=Ninja cmake --preset "$1" "${@:3}" >/dev/null && build_target "$1" "$2"
}

# Builds build/gantry as it was last configured, unless GANTRY names another binary.
build_gantry() {
    [[ -z ${GANTRY:-} ]] || return 0
    if [[ -f build/CMakeCache.txt ]]; then
        build_target default gantry
    else
        build_preset default gantry
    fi
}

# Puts the pinned linters of the console's pages on PATH, likewise.
use_web_tools() {
    local folder=$cache/web
    mkdir -p "$folder" && cp .ci/web/* "$folder/" || return
    if ! cmp -s "$folder/package-lock.json" "$folder/installed"; then
        install_missing npm:npm || return
        npm ci --prefix "$folder" --silent --ignore-scripts --no-audit || return
        cp "$folder/package-lock.json" "$folder/installed"
    fi
    PATH=$folder/node_modules/.bin:$PATH
}
