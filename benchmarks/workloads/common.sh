#!/bin/bash
# What the server scripts share. They source this file.

workers=${WORKERS:-4}
scratch=$(mktemp -d)
started=$(date +%s%N)

# kib PID FIELD: one of the kernel's totals for a process.
kib() { awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/smaps_rollup"; }

elapsed_ms() { echo $((($(date +%s%N) - started) / 1000000)); }

run_hook() { [[ -z ${HOOK:-} ]] || $HOOK "$@"; }

# print_result PRIVATE_KIB PSS_KIB MILLISECONDS
print_result() {
  printf 'private_kib=%d pss_kib=%d seconds=%d.%03d\n' "$1" "$2" $(($3 / 1000)) $(($3 % 1000))
}

# stop_web_server SIGNAL JOB
stop_web_server() {
  kill "-$1" "$(cat "$scratch/pid" || echo "$2")"
  wait "$2" || :
  rm -rf "$scratch"
}

# Loads and measures the server whose pid file, socket and log are in $scratch.
load_web_server() {
  local master milliseconds pids worker private=0 pss
  for _ in $(seq 2000); do
    [[ -s $scratch/pid ]] && (($(pgrep -c -P "$(<"$scratch/pid")") >= workers)) && break
    sleep 0.02
  done
  master=$(cat "$scratch/pid") || { cat "$scratch/log" >&2; exit 1; }
  curl -fsS --no-progress-meter --fail-early --max-time 20 --noproxy '*' \
    --parallel --parallel-immediate --parallel-max "$workers" \
    --unix-socket "$scratch/socket" "http://localhost/[1-${REQUESTS:-2000}]" >/dev/null
  milliseconds=$(elapsed_ms)

  mapfile -t pids < <(pgrep -P "$master")
  pss=$(kib "$master" Pss)
  for worker in "${pids[@]}"; do
    echo "worker $worker Private_Dirty=$(kib "$worker" Private_Dirty)" \
      "Pss=$(kib "$worker" Pss) Rss=$(kib "$worker" Rss)"
    private=$((private + $(kib "$worker" Private_Dirty)))
    pss=$((pss + $(kib "$worker" Pss)))
  done
  run_hook "$master" "${pids[@]}"
  print_result "$private" "$pss" "$milliseconds"
}
