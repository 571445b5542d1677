"""SIGTERM and Ctrl-C only raise a flag. The run saves at the end of its step, and then stops."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from posekit.core.errors import PosekitError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
REQUEUE_SIGNAL = getattr(signal, "SIGUSR2", None)
"""submitit has Slurm send it shortly before a job's time is up. Windows has none."""


class Interrupted(PosekitError):
    def __init__(self, number: int, step: int | None = None) -> None:
        self.number, self.step, self.exit_status = number, step, 128 + number

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.number, self.step)

    def __str__(self) -> str:
        stopped = "Stopped" if self.step is None else f"Stopped and saved at step {self.step:,}"
        return f"{stopped}. The same command goes on from there."


class StopRequest:
    signal = 0

    def __init__(self, pass_on: Callable[[int], None] = lambda number: None) -> None:
        self.pass_on = pass_on

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        numbers = list(STOP_SIGNALS)
        if REQUEUE_SIGNAL and callable(signal.getsignal(REQUEUE_SIGNAL)):
            numbers.append(REQUEUE_SIGNAL)  # submitit's own handler would exit at once, without a save
        earlier = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: Any) -> None:
        if self.signal != REQUEUE_SIGNAL:  # a preempted job gets SIGTERM as well
            self.signal = number
        self.pass_on(number)
