"""Using several cores on many pictures: each picture gets a few cores, and several run side by side.

A small network on many threads spends its time waiting for them, and Python's work between two calls
leaves all but one idle.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Protocol, TypeVar, runtime_checkable

from posekit.inference.estimator import Estimator
from posekit.media.frames import read_each
from posekit.methods.runtime import Runtime, works_on_device

MOST_WORKERS = 8
"""More would only queue for Python's interpreter lock."""
WORTHWHILE = 32
"""Fewer pictures would not repay starting the network a second time."""
BATCH_BYTES = 100_000_000
"""A GPU's whole batch of phone photos would take gigabytes."""

Item = TypeVar("Item")
Result = TypeVar("Result")


@runtime_checkable
class Divisible(Protocol):
    """A runtime whose threads can be shared out among callers."""

    threads: int

    def divided(self, callers: int) -> Runtime: ...


def side_by_side(estimator: Estimator, most: int = MOST_WORKERS) -> tuple[Estimator, int]:
    """Give an estimator with the same results that suits several threads, and how many threads."""
    runtimes = [stage.runtime for stage in estimator.stages if isinstance(stage.runtime, Divisible)]
    if len(runtimes) < len(estimator.stages):
        # While one thread waits for the GPU, another stages the next batch.
        return estimator, min(most, 2) if works_on_device(estimator.stages[0].runtime) else 1
    workers = min(most, *(runtime.threads for runtime in runtimes))
    if workers <= 1:
        return estimator, 1
    shared = replace(estimator, finder=copy(estimator.finder), refiner=copy(estimator.refiner))
    for stage, runtime in zip(shared.stages, runtimes, strict=True):
        stage.runtime = runtime.divided(workers)
    return shared, workers


def estimate_each(
    estimate: Callable[[Estimator, list[Item]], list[Result]],
    estimator: Estimator,
    items: Iterable[Item],
    count: int,
    size_of: Callable[[Item], int],
) -> Generator[tuple[Item, Result]]:
    """Give each of about `count` items with its result, in order. `size_of` gives an item's bytes."""
    estimator, workers = side_by_side(estimator) if count >= WORTHWHILE else (estimator, 1)
    batches = batched(iter(items), estimator.batch_size, size_of)
    if workers == 1:
        for batch in batches:
            yield from zip(batch, estimate(estimator, batch), strict=True)
        return
    with closing(read_each(lambda batch: estimate(estimator, batch), batches, workers, 2 * workers)) as work:
        for batch, results in work:
            yield from zip(batch, results.result(), strict=True)


def batched(items: Iterator[Item], most: int, size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    for first in items:
        batch, size = [first], size_of(first)
        while len(batch) < most and size < BATCH_BYTES and (item := next(items, None)) is not None:
            batch.append(item)
            size += size_of(item)
        yield batch
