# shellcheck shell=bash
# Sourced from the project's root by the scripts that run tests and linters.

cache=${GANTRY_TEST_CACHE:-$HOME/.cache/gantry-tests}
PATH=$PATH:/usr/sbin:/usr/local/go/bin

# Installs each PACKAGE, and the package of each COMMAND:PACKAGE whose command is missing.
install_missing() {
    local packages=() wanted
    for wanted in "$@"; do
        if [[ $wanted != *:* ]] || ! command -v "${wanted%%:*}" >/dev/null; then
            packages+=("${wanted#*:}")
        fi
    done
    sh deploy/install-packages.sh "${packages[@]}"
}

# Puts the pinned Python tools on PATH, in a virtual environment outside the tree.
use_python_tools() {
    local venv=$cache/venv
    if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
        python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv || return
        python3 -m venv "$venv" || return
        "$venv/bin/pip" install -q --disable-pip-version-check -r tests/requirements.txt || return
        cp tests/requirements.txt "$venv/"
    fi
    PATH=$venv/bin:$PATH
}

# Builds build/gantry, unless GANTRY names another binary.
build_gantry() {
    [[ -z ${GANTRY:-} ]] || return 0
    cmake -B build >/dev/null && cmake --build build --target gantry -j "$(nproc)" >/dev/null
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
