# shellcheck shell=bash
# Source this for the install cache, the Python tools, and servers that stop with the script.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/dataforge
work=$(mktemp -d)
servers=()

stop_servers() {
    if ((${#servers[@]})); then
        kill -KILL "${servers[@]}" 2>/dev/null || true
        wait "${servers[@]}" 2>/dev/null || true
    fi
    servers=()
}

clean_up() {
    if declare -F stop_postgres >/dev/null; then stop_postgres; fi
    stop_servers
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# install NAME PACKAGE: a conda-forge package, in $cache/NAME.
install() {
    local folder=$cache/$1
    [[ -e $folder/.installed ]] && return
    command -v micromamba >/dev/null || { echo "$0 needs micromamba, to install $2" >&2; exit 2; }
    rm -rf "$folder"
    micromamba create -y -q -p "$folder" -c conda-forge "$2" >/dev/null
    touch "$folder/.installed"
}

# python_with NAME PACKAGE...: sets $python to an interpreter in $cache/NAME that has the packages.
python_with() {
    python=$cache/$1/bin/python
    [[ -x $python ]] || python3 -m venv "$cache/$1"
    "$python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

# Sets $python to an interpreter that has the packages in .ci/requirements.txt.
python_tools() {
    python_with python -r .ci/requirements.txt
}

# Repeats a command until it succeeds, while every server lives.
await() {
    local deadline=$((SECONDS + 240)) server
    until "$@" >/dev/null 2>&1; do
        for server in "${servers[@]}"; do kill -0 "$server" 2>/dev/null || deadline=0; done
        if ((SECONDS > deadline)); then
            tail -n 30 "$work"/*.log >&2
            echo "a service did not start: $1" >&2
            exit 2
        fi
        sleep 1
    done
}
