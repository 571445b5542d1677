"""The peer, Ultralytics YOLO26n-pose, as a process in an environment of its own."""

import json
import subprocess
import sys
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from posekit.benchmarks.commands import fair_environment
from posekit.core.errors import PosekitError
from posekit.core.shipped import shipped_folder
from posekit.datasets.cache import cache_folder

NAME = "YOLO26n-pose"
PUBLISHED_AP = 57.2
SIZE = 640

_CODE = shipped_folder("experiments") / "peer"


def peer_python() -> Path:
    """Give the Python of the peer's environment, installing that into the cache folder if need be."""
    folder = cache_folder() / "peer"
    wanted = _CODE / "requirements.txt"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    installed = folder / wanted.name
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        print(
            f"Installing the peer into {folder}, which takes a few minutes and up to 6 GB.", file=sys.stderr
        )
        venv.create(folder, with_pip=True, symlinks=sys.platform != "win32")
        if subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted]).returncode:
            raise PosekitError(f"pip could not install {wanted}. Its message is above.")
        installed.write_bytes(wanted.read_bytes())
    return python


class Peer:
    """Calls the functions of experiments/peer/worker.py."""

    def __init__(self, scratch: Path, threads: int, weights: Path | None) -> None:
        self.python = peer_python()
        self.weights = weights
        self._log = scratch / "peer.log"
        self.environment = fair_environment() | {
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": str(scratch),
            "NNCF_CI": "1",
            "CI": "true",  # the switch that keeps OpenVINO's converter from reporting home
        }
        command = [self.python, _CODE / "worker.py", str(threads), weights.absolute() if weights else ""]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=scratch,
                env=self.environment,
                bufsize=0,
            )

    def ask(self, function: str, *arguments: object) -> Any:
        """Call one of the worker's functions, and give its result."""
        assert self._process.stdin is not None and self._process.stdout is not None
        self._process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
        if not (answer := self._process.stdout.readline()):
            ending = self._log.read_text("utf-8", "replace").splitlines()[-12:]
            raise PosekitError("\n".join([f"The peer failed in {function}:", *ending]))
        return json.loads(answer)

    def work(self, function: str, *arguments: object) -> Callable[[], object]:
        """Have the worker prepare a task, and give a function that runs the task once."""
        return partial(self.ask, "call", self.ask(function, *arguments))

    def close(self) -> None:
        self._process.communicate()
