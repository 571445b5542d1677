"""Runs several pictures side by side, each on a few of the cores.

That is faster than giving each picture all the cores. A small network on many threads spends its time
waiting for them, and Python's work between two calls leaves all but one idle.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Protocol, runtime_checkable

from posekit.inference.estimator import Estimator
from posekit.media.frames import read_each
from posekit.methods.runtime import Runtime, works_on_device

MAX_WORKERS = 8
"""The most threads that run pictures at once. More would only queue for Python's interpreter lock."""
GPU_WORKERS = 2
"""The threads that feed a GPU. While one waits for it, the other prepares the next batch."""
MIN_PARALLEL_PICTURES = 32
"""Fewer pictures than this run one by one, since they would not repay starting the network a second time."""
BATCH_BYTES = 100_000_000
"""A batch ends once its pictures reach this size. A GPU's full batch of phone photos would be gigabytes."""


@runtime_checkable
class Divisible(Protocol):
    """A runtime whose threads can be shared out among callers."""

    threads: int

    def divided(self, callers: int) -> Runtime:
        """Return a runtime of the same network, set up for this many threads to call at once."""
        ...


def side_by_side(estimator: Estimator, max_workers: int = MAX_WORKERS) -> tuple[Estimator, int]:
    """Return an estimator with the same results that suits parallel calls, and how many threads to use."""
    runtimes = [stage.runtime for stage in estimator.stages if isinstance(stage.runtime, Divisible)]
    if len(runtimes) < len(estimator.stages):
        if works_on_device(estimator.stages[0].runtime):
            return estimator, min(max_workers, GPU_WORKERS)
        return estimator, 1
    workers = min(max_workers, *(runtime.threads for runtime in runtimes))
    if workers <= 1:
        return estimator, 1
    shared = replace(estimator, finder=copy(estimator.finder), refiner=copy(estimator.refiner))
    for stage, runtime in zip(shared.stages, runtimes, strict=True):
        stage.runtime = runtime.divided(workers)
    return shared, workers


def estimate_each[Item, Result](
    estimate: Callable[[Estimator, list[Item]], list[Result]],
    estimator: Estimator,
    items: Iterable[Item],
    count: int,
    size_of: Callable[[Item], int],
) -> Generator[tuple[Item, Result]]:
    """Call `estimate` on batches of the items, and yield each item with its result, in order.

    `count` is roughly how many items there are, which decides whether batches run in parallel. `size_of`
    returns an item's size in bytes.
    """
    workers = 1
    if count >= MIN_PARALLEL_PICTURES:
        estimator, workers = side_by_side(estimator)
    batches = batched(items, estimator.batch_size, size_of)
    if workers == 1:
        for batch in batches:
            yield from zip(batch, estimate(estimator, batch), strict=True)
        return
    with closing(read_each(lambda batch: estimate(estimator, batch), batches, workers, 2 * workers)) as work:
        for batch, future in work:
            yield from zip(batch, future.result(), strict=True)


def batched[Item](
    items: Iterable[Item], max_items: int, size_of: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield the items in lists, each of which ends at `max_items` or once it reaches BATCH_BYTES."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= max_items or size >= BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
