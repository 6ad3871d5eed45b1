"""cpython.py WORKLOAD: CPython's side of pointers.cc. Prints one figure."""

from __future__ import annotations

import gc
import os
import sys
import time
from pathlib import Path
from typing import Any

RECORDS = 1_000_000
RECORD_BYTES = 128


def private_bytes() -> int:
    words = Path("/proc/self/smaps_rollup").read_text().split()
    return int(words[words.index("Private_Dirty:") + 1]) * 1024


def sharing() -> float:
    payload = RECORD_BYTES - sys.getsizeof(b"")
    records = [number.to_bytes(payload, "big") for number in range(RECORDS)]
    gc.freeze()
    if os.fork() != 0:
        os._exit(os.wait()[1] != 0)
    before = private_bytes()
    for _ in records:
        pass
    return 100 * (private_bytes() - before) / (RECORDS * RECORD_BYTES)


def tree(depth: int) -> tuple[Any, Any]:
    child = None  # Of a constant tuple there would be only one.
    return (tree(depth - 1), tree(depth - 1)) if depth else (child, child)


def trees(depth: int) -> float:
    nodes = 1 << 22
    gc.disable()
    start = time.perf_counter_ns()
    for _ in range(nodes >> (depth + 1)):
        tree(depth)
    return (time.perf_counter_ns() - start) / nodes


if __name__ == "__main__":
    print(sharing() if sys.argv[1] == "sharing" else trees(int(sys.argv[1].removeprefix("trees-"))))
