#!/usr/bin/python3
"""A pre-fork CPython server: the master loads a catalog, and its workers render pages from it.

SCALE     size of the catalog; 1 is about 200 MB
WORKERS   4 by default
REQUESTS  for each worker
PREP      what the master does before it forks: gc (default) or freeze
END_WITH  how the workers end: exit (default), _exit or kill
HOOK      a command that is given every pid while all are alive
"""

from __future__ import annotations

import array
import gc
import json
import os
import random
import signal
import string
import sys
import time
from typing import Any

STARTED = time.monotonic()
ITEMS = int(130_000 * float(os.getenv("SCALE", "1")))
WORDS = "alpha bravo cedar delta ember fjord grove haven".split()
VIEW = string.Template("<h1>$name</h1><p>$body</p><b>$price</b>")
END_WITH = os.getenv("END_WITH", "exit")


def kib(pid: int, key: str) -> int:
    with open(f"/proc/{pid}/smaps_rollup") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def load_catalog(rng: random.Random) -> list[dict[str, Any]]:
    """Workers only read this, but reading writes reference counts."""
    items, boot_garbage = [], []
    for i in range(ITEMS):
        size = rng.randrange(2000, 8000) if i % 50 == 0 else rng.randrange(30, 600)
        boot_garbage.append("g" * rng.randrange(30, 600))
        items.append({"id": i, "name": f"product-{i}", "body": WORDS[i % 8] * (size // 5),
                      "tags": [f"{WORDS[k]}-{i % 1000}" for k in range(3)], "price": i * 7 % 9973})
    return items


def load_scores() -> array.array[float]:
    """Workers read this too. It is one flat buffer, so it stays shared."""
    return array.array("d", range(40)) * ITEMS


def serve(worker: int) -> None:
    rng = random.Random(worker)
    recent: list[object] = [None] * 500
    for request in range(int(os.getenv("REQUESTS", "20000"))):
        i = rng.randrange(ITEMS)
        text = json.dumps({**CATALOG[i], "score": sum(SCORES[i * 40:i * 40 + 40])})
        recent[request % 500] = json.loads(text), VIEW.substitute(CATALOG[i])
        if request % 10_000 == 9_999:
            gc.collect()


def start_workers() -> tuple[list[int], int]:
    """Returns once all have served: their pids, and the descriptor to close to let them end."""
    done_reader, done_writer = os.pipe()
    quit_reader, quit_writer = os.pipe()
    pids = []
    for worker in range(int(os.getenv("WORKERS", "4"))):
        pid = os.fork()
        if pid == 0:
            os.close(quit_writer)
            serve(worker)
            os.close(done_writer)
            os.read(quit_reader, 1)
            if END_WITH == "_exit":
                os._exit(0)
            sys.exit(0)
        pids.append(pid)
    os.close(done_writer)
    os.read(done_reader, 1)
    return pids, quit_writer


def main() -> None:
    gc.collect()
    if os.getenv("PREP") == "freeze":
        gc.freeze()
    pids, quit_writer = start_workers()

    seconds = time.monotonic() - STARTED
    master = os.getpid()
    private_kib = sum(kib(pid, "Private_Dirty") for pid in pids)
    pss_kib = sum(kib(pid, "Pss") for pid in [master, *pids])
    print(f"master rss_kib={kib(master, 'Rss')} private_kib={kib(master, 'Private_Dirty')}",
          flush=True)
    if hook := os.getenv("HOOK"):
        os.system(" ".join([hook, *map(str, [master, *pids])]))

    if END_WITH == "kill":
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
    os.close(quit_writer)
    statuses = [os.waitpid(pid, 0)[1] for pid in pids]
    if any(statuses) and END_WITH != "kill":
        sys.exit("a worker failed")
    print(f"private_kib={private_kib} pss_kib={pss_kib} seconds={seconds:.2f}")


CATALOG = load_catalog(random.Random(1))
SCORES = load_scores()
main()
