# shellcheck shell=bash
# Source this to run a throwaway PostgreSQL on loopback.
#
#   trap stop_postgres EXIT
#   start_postgres            # exports DATAFORGE_TEST_POSTGRES, a superuser's URL

# Prints that many free loopback ports, all different. They are below the range that outgoing connections use.
free_ports() {
    python3 - "$1" <<'PYTHON'
import random, socket, sys

free = []
for port in random.sample(range(10_000, 30_000), 1000):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            continue
    free.append(port)
    if len(free) == int(sys.argv[1]):
        break
print(*free)
PYTHON
}

postgres_programs() {
    local initdb
    initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -1)
    [[ -x $initdb ]] && dirname "$initdb"
}

# PostgreSQL refuses to run as root.
as_postgres() {
    if ((EUID == 0)); then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

start_postgres() {
    local name port password=postgres-test-password sudo=()
    if ! postgres_programs >/dev/null; then
        ((EUID == 0)) || sudo=(sudo)
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y postgresql >/dev/null
    fi
    postgres_bin=$(postgres_programs)
    postgres_folder=$(mktemp -d)
    port=$(free_ports 1)
    echo "$password" >"$postgres_folder/password"
    ((EUID != 0)) || chown -R postgres "$postgres_folder"
    as_postgres "$postgres_bin/initdb" --no-sync -D "$postgres_folder/data" -U postgres -E UTF8 --no-locale \
        -A scram-sha-256 --pwfile "$postgres_folder/password" >/dev/null
    # The server has the first certificate. A test names the second, which did not sign it, as its CA.
    for name in data/server stranger; do
        as_postgres openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
            -keyout "$postgres_folder/$name.key" -out "$postgres_folder/$name.crt" 2>/dev/null
    done
    export DATAFORGE_TEST_WRONG_CA=$postgres_folder/stranger.crt
    as_postgres "$postgres_bin/pg_ctl" start -s -w -D "$postgres_folder/data" -l "$postgres_folder/log" \
        -o "-h 127.0.0.1 -p $port -k $postgres_folder -c fsync=off -c ssl=on" || {
        cat "$postgres_folder/log" >&2
        return 1
    }
    export DATAFORGE_TEST_POSTGRES="postgres://postgres:$password@127.0.0.1:$port/postgres"
}

stop_postgres() {
    [[ -n ${postgres_folder:-} ]] || return 0
    as_postgres "$postgres_bin/pg_ctl" stop -s -m immediate -D "$postgres_folder/data" || true
    rm -rf "$postgres_folder"
    postgres_folder=
}
