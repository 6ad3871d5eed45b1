"""The worst case: a loop that does nothing but make small objects and drop them."""

import time


def churn() -> None:
    for number in range(5_000_000):
        _ = [str(number), (number, 0.5 * number)]


started = time.monotonic()
churn()
print(f"seconds={time.monotonic() - started:.3f}")
