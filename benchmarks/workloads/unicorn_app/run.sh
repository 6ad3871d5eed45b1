#!/bin/bash
# Unicorn with preload_app, on a unix socket. Arguments go in front of the server's command.
# Settings: WORKERS, REQUESTS, HOOK.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=benchmarks/workloads/common.sh
source "$here/../common.sh"

cat >"$scratch/unicorn.rb" <<CONFIG
worker_processes $workers
preload_app true
listen "$scratch/socket"
pid "$scratch/pid"
stderr_path "$scratch/log"
CONFIG
"$@" ruby "$(command -v unicorn)" -E none -c "$scratch/unicorn.rb" "$here/config.ru" &
job=$!
trap 'stop_web_server QUIT $job' EXIT
load_web_server
