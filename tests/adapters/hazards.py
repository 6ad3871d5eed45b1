"""Runs the function that the argument names. Each gives the same output with and without cowherd."""
import asyncio
import os
import sys
import threading
import tracemalloc
import zlib


def churn(count=3000):
    return sum(len({"key": [str(i) * 20, (i, i * 0.5), bytes(i % 900)]}) for i in range(count))


def threads():
    def work():
        for _ in range(3):
            churn(500)
            zlib.compress(bytes(100_000))  # It calls malloc without the GIL.

    sys.setswitchinterval(1e-5)
    workers = [threading.Thread(target=work) for _ in range(8)]
    for worker in workers:
        worker.start()
    if (child := os.fork()) == 0:
        os._exit(churn() != 3000)
    for worker in workers:
        worker.join()
    assert os.waitpid(child, 0)[1] == 0
    threading.Thread(target=lambda: [work() for _ in iter(int, 1)], daemon=True).start()


def coroutines():
    async def numbers():
        for _ in range(20):
            await asyncio.sleep(0)
            yield churn(20)

    async def total():
        return sum([number async for number in numbers()])

    async def gather():
        return await asyncio.gather(*(total() for _ in range(20)))

    assert asyncio.run(gather()) == [400] * 20


def greenlets():
    from greenlet import getcurrent, greenlet

    def descend(depth):
        return list(map(descend, [depth - 1])) if depth else (main.switch(), churn(50))

    main = getcurrent()
    others = [greenlet(descend) for _ in range(50)]
    for other in others:
        other.switch(20)
    for other in others[::2]:
        other.switch()


def subinterpreters():
    def work():
        interpreter = interpreters.create()
        code = "import json\nassert len(json.dumps([str(i) * 9 for i in range(5000)])) > 5000"
        assert interpreters.run_string(interpreter, code) is None
        interpreters.destroy(interpreter)
        done.append(True)

    if sys.version_info < (3, 13):
        import _xxsubinterpreters as interpreters
    else:
        import _interpreters as interpreters
    done = []
    work()
    # From 3.12 each has its own lock, so these run in parallel.
    workers = [threading.Thread(target=work) for _ in range(2 if sys.version_info >= (3, 13) else 0)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(done) == 1 + len(workers)


def tracing():
    for _ in range(2):
        tracemalloc.start()
        kept = [str(i) * 20 for i in range(5000)]
        assert tracemalloc.get_object_traceback(kept[-1]) is not None
        tracemalloc.stop()


def depth():
    def descend(levels):
        return descend(levels - 1) if levels else churn(300)

    descend(900)
    shrinking = bytearray(1 << 20)
    del shrinking[100:]
    exec(compile("[str(i) for i in range(9999)]", "bad\udcff\n" + "é" * 5000, "exec"))


globals()[sys.argv[1]]()
kept = [f"{i:0140}" for i in range(30_000)]  # kept
print("ok")
