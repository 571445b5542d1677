"""SIGTERM and Ctrl-C only raise a flag. The run saves at the end of its step, and then stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from posekit.core.errors import PosekitError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Interrupted(PosekitError):
    def __init__(self, number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step:,}. The same command goes on from there.")
        self.exit_status = 128 + number


class StopRequest:
    signal = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _note(self, number: int, frame: Any) -> None:
        self.signal = number
