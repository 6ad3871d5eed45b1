"""ps_against_smem.py COWHERD: the figures and times of `cowherd ps` and smem on 100 processes."""

import json
import os
import statistics
import subprocess
import sys
import time

PROCESSES = 100


def start_family(mebibytes: int) -> tuple[int, int]:
    """The id of a parent whose workers each copied 1/16 of it, and a descriptor that ends them when closed."""
    ready_read, ready_write = os.pipe()
    end_read, end_write = os.pipe()
    parent = os.fork()
    if parent == 0:
        os.close(end_write)
        heap = bytearray(b"x") * (mebibytes << 20)
        if any(os.fork() == 0 for _ in range(PROCESSES - 1)):
            for offset in range(0, len(heap) // 16, 4096):
                heap[offset] = 0
        os.write(ready_write, b".")
        os.read(end_read, 1)
        os._exit(0)
    for _ in range(PROCESSES):
        os.read(ready_read, 1)
    return parent, end_write


def timed(command: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.check_output(command, text=True)
    return time.perf_counter() - start, output


def measure(cowherd: str, mebibytes: int) -> None:
    parent, end = start_family(mebibytes)
    runs = [(timed([cowherd, "ps", str(parent), "--format", "json"]),
             timed(["smem", "-H", "-c", "pid rss pss uss", "-P", "ps_against_sme[m]"])) for _ in range(7)]
    os.close(end)
    os.waitpid(parent, 0)
    ours, theirs = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
    print(f"{PROCESSES} processes of {mebibytes} MiB: cowherd ps {ours * 1000:.0f} ms, "
          f"smem {theirs * 1000:.0f} ms, {theirs / ours:.1f}x")
    census = json.loads(runs[-1][0][1])
    smem = {int(row[0]): row[1:] for row in map(str.split, runs[-1][1][1].splitlines())}
    for column, key in enumerate(["resident_bytes", "proportional_bytes", "private_bytes"]):
        expected = sum(int(smem[process["pid"]][column]) * 1024 for process in census["processes"])
        print(f"  {key}: {census['total'][key] / expected - 1:+.2%} from smem's")


for size in (16, 256):
    measure(sys.argv[1], size)
