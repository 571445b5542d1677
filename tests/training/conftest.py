import faulthandler
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass

import pytest
import torch

from posekit.cli.main import main
from posekit.datasets.figures import write_figures
from posekit.training import run as _run  # noqa: F401  (imported before any fork)
from posekit.training.callbacks import SeedEachBatch

COMMON = ["backbone=test_resnet", "init=random", "size=64", "batch_size=4", "logger=csv", "logger.every=1"]
COMMON += ["trainer=cpu", "trainer.validations=1", "trainer.workers=0"]


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    return write_figures(tmp_path_factory.mktemp("data") / "figures 21", train=12, val=21, side=96)


@pytest.fixture(scope="session")
def tiny_ppn():
    return [*COMMON, "model=ppn", "model.architecture.widths=[16,16]", "model.decoding.max_proposals=8"]


@pytest.fixture(scope="session")
def tiny_mpn():
    """Its PCK is above 0 from the start, since it is given the boxes."""
    sizes = ["model.architecture.blocks=1", "model.architecture.width=16"]
    return [*COMMON, "model=mpn_fast", *sizes, "+model.architecture.pyramid_widths=[16,16]"]


@pytest.fixture(scope="session")
def same_weights():
    def compare(*folders):
        first, second = (torch.load(folder / "last.ckpt", weights_only=True) for folder in folders)
        weights = zip(first["state_dict"].values(), second["state_dict"].values(), strict=True)
        return first["posekit"] == second["posekit"] and all(torch.equal(*pair) for pair in weights)

    return compare


@dataclass
class Ended:
    status: int
    output: str


@pytest.fixture
def command(tmp_path):
    """Runs `posekit ...` in a process group of its own. It is forked, which saves importing Lightning.

    `at_step=(n, action)` calls the action in rank 0, at the start of step n, which counts from 1.
    """
    if sys.platform != "linux":
        pytest.skip("forks, and signals process groups")
    groups = []

    def child(arguments, at_step, log):
        os.setsid()
        os.environ.pop("WANDB_SERVICE", None)  # or it would share the tests' own
        sys.stdout = sys.stderr = stream = log.open("a", buffering=1)
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)

        faulthandler.register(signal.SIGQUIT, stream)
        seed = SeedEachBatch.on_train_batch_start

        def on_train_batch_start(self, trainer, *arguments):
            seed(self, trainer, *arguments)
            if at_step and trainer.global_step + 1 == at_step[0] and trainer.global_rank == 0:
                at_step[1]()

        SeedEachBatch.on_train_batch_start = on_train_batch_start
        sys.argv = ["posekit", *map(str, arguments)]
        main()

    def run(*arguments, at_step=None):
        log = tmp_path / f"output-{len(groups)}.txt"
        process = multiprocessing.get_context("fork").Process(target=child, args=(arguments, at_step, log))
        process.start()
        groups.append(process.pid)
        for _ in range(3000):  # join() would also wait for orphaned workers
            process.join(0.05)
            if process.exitcode is not None:
                return Ended(process.exitcode, log.read_text())
        os.kill(process.pid, signal.SIGQUIT)  # so that the log says where
        process.join(1)
        pytest.fail(f"It hangs:\n{log.read_text()}")

    yield run
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """And PyTorch's imports on a first optimiser step, which every fork would otherwise repeat."""
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    with pytest.MonkeyPatch.context() as patch:
        for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("wandb")))
        yield
