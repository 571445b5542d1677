"""Compares the speed of several functions fairly, on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable, Mapping


def seconds_in_turns(
    rivals: Mapping[str, Callable[[], object]], seconds: float = 2.0, turns: int = 5
) -> dict[str, float]:
    """Give each function's median time for one call, in seconds.

    Each runs for about `seconds` in all. They take turns, so that a drift in speed affects them alike.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(turns):
        for name, call in rivals.items():
            time.sleep(0.05)  # the last rival's threads spin for a moment after its last call
            call()  # an untimed call warms the caches
            end = time.perf_counter() + seconds / turns
            while (start := time.perf_counter()) < end:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(own) for name, own in times.items()}
