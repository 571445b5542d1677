"""Frames, and the threads that read frames and photos ahead of their use."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from queue import Queue
from typing import NamedTuple

from posekit.core.arrays import Pixels


class Frame(NamedTuple):
    """One picture of a video or a camera."""

    pixels: Pixels
    number: int
    """Its position, counting from 0. Frames that a live source dropped leave gaps."""
    time: float
    """In seconds, and always later than the frame before."""


def read_each[Key, Item](
    read: Callable[[Key], Item], keys: Iterable[Key], threads: int, depth: int
) -> Generator[tuple[Key, Future[Item]]]:
    """Run `read` on the keys in a thread pool, and yield each key with its future, in order.

    Up to `depth` further keys are being read while the caller works on one.
    """
    with ThreadPoolExecutor(threads, "posekit-reader") as pool:
        reading: deque[tuple[Key, Future[Item]]] = deque()
        for key in keys:
            reading.append((key, pool.submit(read, key)))
            if len(reading) > depth:
                yield reading.popleft()
        yield from reading


def read_ahead[Item](items: Generator[Item], depth: int, *, drop_old: bool = False) -> Generator[Item]:
    """Run a generator in a thread, at most `depth` items ahead of the caller.

    When it is that far ahead it waits. With `drop_old` it drops the oldest item instead, for a live source.
    """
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


def interleaved[Item](runs: Sequence[Generator[Item]], threads: int) -> Generator[Item]:
    """Run generators, `threads` at a time, and yield their items as they come. Closing this closes all."""
    arrivals: Queue[Item | Future[None]] = Queue(threads)
    stopped = threading.Event()

    def drain(run: Generator[Item]) -> None:
        """Queue a generator's items, and then a future that marks its end and holds any error."""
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
        for run in runs:
            pool.submit(drain, run)
        running = len(runs)
        try:
            while running:
                arrival = arrivals.get()
                if isinstance(arrival, Future):
                    running -= 1
                    arrival.result()  # raises the generator's error, if it had one
                else:
                    yield arrival
        finally:
            stopped.set()
            # A thread may be blocked on the full queue, so keep emptying it until all have ended.
            while running:
                if isinstance(arrivals.get(), Future):
                    running -= 1
