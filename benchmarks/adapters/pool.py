#!/usr/bin/python3
"""A multiprocessing pool whose forked workers search an index that the parent has built.

SCALE sets the size of the index; 1 is about 150 MB. It ends with the same line as the workloads.
"""

from __future__ import annotations

import multiprocessing
import os
import random
import time
from dataclasses import dataclass
from pathlib import Path

STARTED = time.monotonic()
DOCUMENT_COUNT = int(200_000 * float(os.getenv("SCALE", "1")))
WORDS = [f"word{number}" for number in range(20_000)]


@dataclass
class Document:
    title: str
    text: str
    position: tuple[float, float]


def load_documents(rng: random.Random) -> list[Document]:
    documents = []
    for number in range(DOCUMENT_COUNT):
        text = " ".join(rng.choices(WORDS, k=12))
        position = (rng.uniform(-90, 90), rng.uniform(-180, 180))
        documents.append(Document(f"Document {number}", text, position))
    return documents


def build_index(documents: list[Document]) -> dict[str, list[Document]]:
    index: dict[str, list[Document]] = {}
    for document in documents:
        for word in document.text.split():
            index.setdefault(word, []).append(document)
    return index


def search(word: str) -> int:
    found = sorted(INDEX.get(word, []), key=lambda document: abs(document.position[0]))
    return len("\n".join(f"{document.title}: {document.text}" for document in found[:20]))


def kib(pid: int | None, field: str) -> int:
    words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    return int(words[words.index(f"{field}:") + 1])


INDEX = build_index(load_documents(random.Random(1)))
with multiprocessing.get_context("fork").Pool(4) as pool:
    assert sum(pool.map(search, WORDS, chunksize=50)) > 0
    seconds = time.monotonic() - STARTED
    workers = [worker.pid for worker in multiprocessing.active_children()]
    print(f"private_kib={sum(kib(pid, 'Private_Dirty') for pid in workers)}",
          f"pss_kib={sum(kib(pid, 'Pss') for pid in [os.getpid(), *workers])}",
          f"seconds={seconds:.2f}")
