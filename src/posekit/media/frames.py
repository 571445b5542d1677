"""Frames, and the threads that read frames and photos ahead of their use."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from queue import Queue
from typing import NamedTuple, TypeVar

from posekit.core.arrays import Pixels

Item = TypeVar("Item")
Key = TypeVar("Key")


class Frame(NamedTuple):
    pixels: Pixels
    number: int
    """From 0. A live source's dropped frames leave gaps."""
    time: float
    """In seconds, and always later than the frame before."""


def read_each(
    read: Callable[[Key], Item], keys: Iterable[Key], threads: int, depth: int
) -> Generator[tuple[Key, Future[Item]]]:
    """Each key in order, with its reading, while the next `depth` are under way."""
    with ThreadPoolExecutor(threads, "posekit-reader") as pool:
        reading: deque[tuple[Key, Future[Item]]] = deque()
        for key in keys:
            reading.append((key, pool.submit(read, key)))
            if len(reading) > depth:
                yield reading.popleft()
        yield from reading


def read_ahead(items: Generator[Item], depth: int, *, drop_old: bool = False) -> Generator[Item]:
    """Run `items` in a thread, at most `depth` ahead. It then waits, or drops the oldest."""
    ready: deque[Item] = deque(maxlen=depth)
    changed = threading.Condition()
    failure: BaseException | None = None
    ended = False

    def produce() -> None:
        nonlocal failure, ended
        try:
            with closing(items):
                for item in items:
                    with changed:
                        changed.wait_for(lambda: ended or drop_old or len(ready) < depth)
                        if ended:
                            return
                        ready.append(item)
                        changed.notify()
        except BaseException as error:
            failure = error
        finally:
            with changed:
                ended = True
                changed.notify()

    producer = threading.Thread(target=produce, name="posekit-reader", daemon=True)
    producer.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: ready or ended)
                if not ready:
                    break
                item = ready.popleft()
                changed.notify()
            yield item
        if failure is not None:
            raise failure
    finally:
        with changed:
            ended = True
            changed.notify()
        producer.join(timeout=2)  # a stalled camera must not hold up the exit


def interleaved(runs: Sequence[Generator[Item]], threads: int) -> Generator[Item]:
    """Run so many generators at once, and yield their items as they come. Closing this closes them all."""
    arrivals: Queue[Item | Future[None]] = Queue(threads)
    stopped = threading.Event()

    def drain(run: Generator[Item]) -> None:
        ending: Future[None] = Future()
        try:
            with closing(run):
                while not stopped.is_set() and (item := next(run, None)) is not None:
                    arrivals.put(item)
            ending.set_result(None)
        except BaseException as error:
            ending.set_exception(error)
        arrivals.put(ending)

    with ThreadPoolExecutor(threads, "posekit-video") as pool:
        running = len([pool.submit(drain, run) for run in runs])
        try:
            while running:
                if isinstance(arrival := arrivals.get(), Future):
                    running -= 1
                    arrival.result()
                else:
                    yield arrival
        finally:
            stopped.set()
            while running:
                running -= isinstance(arrivals.get(), Future)
