#!/bin/bash
# gunicorn with --preload serving Django, on a unix socket. Arguments go in front of the server's
# command. Settings: WORKERS, REQUESTS, HOOK, GUNICORN (the program to run).
set -eu
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=benchmarks/workloads/common.sh
source "$here/../common.sh"

export PYTHONDONTWRITEBYTECODE=1
"$@" "${GUNICORN:-gunicorn}" --preload --workers "$workers" --bind "unix:$scratch/socket" \
  --pid "$scratch/pid" --error-logfile "$scratch/log" --chdir "$here" app:application &
job=$!
trap 'stop_web_server TERM $job' EXIT
load_web_server
