"""Child processes, for the ranks of one run or the parallel jobs of a sweep."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import cv2
import torch

from posekit.core.errors import PosekitError
from posekit.training.signals import STOP_SIGNALS, Interrupted, StopRequest


def start_method() -> str:
    """Choose how to start a child. A fork saves importing everything again, but CUDA doesn't survive one."""
    return "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"


class Children:
    """Child processes in numbered slots. They get the parent's stop signals, and don't outlive it."""

    def __init__(self) -> None:
        self.running: dict[int, tuple[Any, Connection]] = {}
        self.stop = StopRequest(self._pass_on)

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """Pass stop signals on during the block, and kill the children that are left at its end."""
        with self.stop.listening():
            try:
                yield
            finally:
                for process, _ in self.running.values():
                    process.kill()
                    process.join()

    def start(self, slot: int, work: Callable[[], Any]) -> None:
        context: Any = multiprocessing.get_context(start_method())
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_serve, args=(work, sender))
        process.start()
        sender.close()
        self.running[slot] = process, receiver
        if self.stop.signal:
            self._pass_on(self.stop.signal)

    def next_done(self, timeout: float | None = None) -> tuple[int, Any] | None:
        """Wait for a child to end, and return its slot and what its work returned or raised.

        The result is None if the timeout passes first.
        """
        ready = wait([receiver for _, receiver in self.running.values()], timeout)
        for slot, (process, receiver) in self.running.items():
            if receiver in ready:
                outcome = None
                with receiver, suppress(EOFError):
                    outcome = receiver.recv()
                process.join()
                del self.running[slot]
                if outcome is None:
                    outcome = self._silent_end(process.exitcode)
                return slot, outcome
        return None

    def _silent_end(self, status: int) -> PosekitError:
        """Make the error for a child that ended without sending a result."""
        if self.stop.signal:
            return Interrupted(self.stop.signal)
        how = (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        )
        return PosekitError(f"A training process {how}. The same command goes on from the last save.")

    def _pass_on(self, number: int) -> None:
        if sys.platform == "win32" and number == signal.SIGINT:
            return  # the console has told them already, and os.kill would end them before they save
        for process, _ in self.running.values():
            with suppress(ProcessLookupError):
                os.kill(process.pid, number if number in STOP_SIGNALS else signal.SIGTERM)


def portable(error: Exception) -> Exception:
    """Convert an error to one that survives pickling, so that it can be sent to another process."""
    if isinstance(error, Interrupted):
        return error
    if isinstance(error, PosekitError | OSError):
        return PosekitError(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))


def _serve(work: Callable[[], Any], sender: Connection) -> None:
    """Do a child process's work, and send the result or the error to the parent."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    # One thread for each process, as under torchrun. Besides, a thread pool wouldn't survive a fork.
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        outcome = work()
    except Exception as error:
        outcome = portable(error)
    with suppress(BrokenPipeError):
        sender.send(outcome)


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    signal.raise_signal(signal.SIGTERM)
