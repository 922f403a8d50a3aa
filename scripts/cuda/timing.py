"""The one way in which both libraries are timed."""

import statistics
import time
from collections.abc import Callable

# Enough for kernels to be compiled, algorithms to be chosen and CUDA graphs to be recorded.
WARM_UP_CALLS = 4


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    """`call` must return only once its result is on the host."""
    for _ in range(WARM_UP_CALLS):
        call()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)
