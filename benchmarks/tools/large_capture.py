"""large_capture.py STACKS: prints a capture with that many distinct stacks, 20 to 40 frames deep."""

import json
import random
import sys

FRAMES = 20_000


def main(stacks: int) -> None:
    rng = random.Random(1)
    paths = [[rng.randrange(FRAMES) for _ in range(10)]]
    sites = []
    copied = 0
    for _ in range(stacks):
        # Real stacks share their outer frames, so each one branches off an earlier one.
        path = rng.choice(paths)[: rng.randrange(5, 30)]
        path += [rng.randrange(FRAMES) for _ in range(rng.randrange(max(20, len(path) + 1), 41) - len(path))]
        paths.append(path)
        size = int(rng.paretovariate(1.2) * 16384)
        copied += size
        sites.append({
            "stack": path[::-1], "copied_bytes": size, "copied_bytes_error": size // 10,
            "allocations": size // 40, "allocated_bytes": size * 9, "peak_bytes": size // 2,
        })
    processes = [{
        "pid": 100 + index, "parent": 0 if index else None, "role": "worker" if index else "root",
        "command": "server", "ended": "exit 0", "end_ms": 500_000,
        "shared_bytes": copied // 8, "copied_bytes": copied // 16, "fresh_bytes": copied // 64,
        "timeline": [{"time_ms": step * 1000, "shared_bytes": copied // 8, "copied_bytes": copied * step // 8000}
                     for step in range(500)],
    } for index in range(17)]
    json.dump({
        "format": 1, "command": ["server"], "duration_ms": 500_000,
        "peak_pss_bytes": copied * 2, "copied_bytes": copied, "processes": processes, "sites": sites,
        "frames": [{"function": f"Module{index % 97}::function_{index}(int)", "module": "/srv/server",
                    "file": f"/srv/file_{index % 997}.cc", "line": index % 400 + 1} for index in range(FRAMES)],
        "page_map": {"pages_per_cell": 32, "regions": [{
            "name": "[heap]", "resident": [32] * 32768, "copies": [rng.randrange(513) for _ in range(32768)]}]},
    }, sys.stdout, separators=(",", ":"))


main(int(sys.argv[1]))
