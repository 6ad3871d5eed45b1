#!/bin/bash
# A Redis snapshot under writes. Arguments go in front of the server's command.
# Settings: KEYS, OPS, HOOK.
set -eu
# shellcheck source=benchmarks/workloads/common.sh
source "$(dirname "$0")/common.sh"
keys=${KEYS:-400000}

cli() { redis-cli -s "$scratch/socket" "$@"; }
info() { cli info "$1" | tr -d '\r' | sed -n "s/^$2://p"; }
saving() { [[ $(info persistence rdb_bgsave_in_progress) == 1 ]]; }

# Three writes to one deletion, of keys drawn at random.
traffic() {
  awk -v operations="${OPS:-20000}" -v keys="$keys" 'BEGIN {
    value = sprintf("%0400d", 0)
    random = 1
    for (i = 0; i < operations; i++) {
      random = random * 16807 % 2147483647
      if (i % 4) printf "SET key:%d %s\r\n", random % keys, value
      else printf "DEL key:%d\r\n", random % keys
    }
  }'
}

stop() {
  cli shutdown nosave 2>/dev/null || kill "$job" 2>/dev/null
  wait "$job" || :
  rm -rf "$scratch"
}

"$@" redis-server --port 0 --unixsocket "$scratch/socket" --dir "$scratch" --save '' \
  --enable-debug-command local --logfile "$scratch/log" &
job=$!
trap stop EXIT
for _ in $(seq 200); do
  [[ -S $scratch/socket ]] && break
  sleep 0.05
done

started=$(date +%s%N)
server=$(info server process_id)
cli debug populate "$keys" key 400 >/dev/null
# Sleeping once in about 16 keys makes the snapshot outlast the traffic.
cli config set rdb-key-save-delay -16 >/dev/null
cli bgsave >/dev/null
child=$(pgrep -P "$server")
traffic | cli --pipe >/dev/null
saving || { echo 'the snapshot ended before the traffic did' >&2; exit 1; }

private=$(kib "$child" Private_Dirty)
pss=$(($(kib "$child" Pss) + $(kib "$server" Pss)))
echo "server rss_kib=$(kib "$server" Rss) private_kib=$(kib "$server" Private_Dirty)"
run_hook "$server" "$child"
for _ in $(seq 1500); do
  saving || break
  sleep 0.02
done
echo "rdb_last_cow_size=$(info persistence rdb_last_cow_size)" \
  "status=$(info persistence rdb_last_bgsave_status)"
print_result "$private" "$pss" "$(elapsed_ms)"
