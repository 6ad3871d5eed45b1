"""family.py COMMAND: runs a shell command beside a pre-fork family, whose id is in $FAMILY.

The parent holds 64 MiB and has a name that needs escaping. Each of its three workers copies
16 MiB, and a fourth child is a zombie.
"""
import os
import subprocess
import sys

ready_read, ready_write = os.pipe()
end_read, end_write = os.pipe()


def report_and_wait():
    os.write(ready_write, b".")
    os.read(end_read, 1)
    os._exit(0)


family = os.fork()
if family == 0:
    os.close(end_write)
    with open("/proc/self/comm", "wb") as name:
        name.write(b'a"\\\n) \xff\x1b')
    heap = bytearray(b"x") * (64 << 20)
    for _ in range(3):
        if os.fork() == 0:
            for offset in range(0, 16 << 20, 4096):
                heap[offset] = 0
            report_and_wait()
    zombie = os.fork()
    if zombie == 0:
        os._exit(0)
    os.waitid(os.P_PID, zombie, os.WEXITED | os.WNOWAIT)
    report_and_wait()

for _ in range(4):
    os.read(ready_read, 1)
sys.exit(subprocess.call(["bash", "-ec", sys.argv[1]], env={**os.environ, "FAMILY": str(family)}))
