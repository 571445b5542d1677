"""Stopping a run safely. SIGTERM and Ctrl-C only set a flag, and the run saves and stops after its step."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from posekit.core.errors import PosekitError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
REQUEUE_SIGNAL = getattr(signal, "SIGUSR2", None)
"""The signal that submitit has Slurm send shortly before a job's time is up. Windows has no such signal."""


class Interrupted(PosekitError):
    """Raised when a signal has stopped a run. `step` is the step at which it saved, if that is known."""

    def __init__(self, number: int, step: int | None = None) -> None:
        self.number = number
        self.step = step
        self.exit_status = 128 + number  # the shell's convention for a process that a signal ended

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.number, self.step)

    def __str__(self) -> str:
        stopped = "Stopped" if self.step is None else f"Stopped and saved at step {self.step:,}"
        return f"{stopped}. The same command goes on from there."


class StopRequest:
    """Remembers a stop signal in `signal`, which is 0 until one arrives, and also calls `pass_on` with it."""

    signal = 0

    def __init__(self, pass_on: Callable[[int], None] = lambda number: None) -> None:
        self.pass_on = pass_on

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Handle the stop signals during the block. Python allows that only in the main thread."""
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
        if self.signal != REQUEUE_SIGNAL:  # a preempted job also gets SIGTERM, and must still be requeued
            self.signal = number
        self.pass_on(number)
