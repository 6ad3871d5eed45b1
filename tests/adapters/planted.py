"""Data with a known size and fate. A comment names each line that the tests look for."""
import array
import gc
import json
import multiprocessing
import os

COUNT = 100_000


def load_names():
    return [f"{i:0140}" for i in range(COUNT)]  # names


def load_unread():
    return [f"{i:0300}" for i in range(COUNT)]  # unread


def load_flat():
    return array.array("d", range(40)) * COUNT  # flat


def größe_测试():
    return json.loads("[" + ",".join(f'"{i:060}"' for i in range(COUNT)) + "]")  # parsed


def load_after_temporaries():
    pairs, numbers = [None] * COUNT, [None] * COUNT
    for i in range(COUNT):
        temporary = (i * 0.5, None, None)  # temporaries
        del temporary
        pairs[i] = (i & 7, None, None)  # tuples
        numbers[i] = i * 1.5  # floats
    return pairs, numbers


def work():
    for name in names:
        len(name)


gc.disable()
names, unread, flat, parsed = load_names(), load_unread(), load_flat(), größe_测试()
reused = load_after_temporaries()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
# This one frees everything as it exits, which is no use of the data.
if os.fork() == 0:
    work()
else:
    os._exit(worker.exitcode or os.wait()[1])
