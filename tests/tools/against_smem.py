"""against_smem.py PS_JSON SMEM_TABLE: fails unless the two agree on family.py within 1%."""
import json
import sys

census = json.load(open(sys.argv[1]))
smem = {int(row[0]): row[1:] for row in map(str.split, open(sys.argv[2]))}
counted = [process for process in census["processes"] if "error" not in process]
assert len(counted) == 4 and len(census["processes"]) == 5, census
for column, key in enumerate(["resident_bytes", "proportional_bytes", "private_bytes"]):
    ours = census["total"][key]
    theirs = sum(int(smem[process["pid"]][column]) * 1024 for process in counted)
    # Other tests start and end Python meanwhile, which changes each one's share of its files.
    files = 0 if key == "resident_bytes" else counted[0]["kinds"]["file"]["resident_bytes"]
    assert abs(ours - theirs) <= ours / 100 + files, (key, ours, theirs)
    assert ours == sum(kind[key] for kind in census["total"]["kinds"].values())
assert 16 << 20 <= census["worker_cost_bytes"] <= 20 << 20, census["worker_cost_bytes"]
