"""DDP, with gloo on the CPU."""

import os
import signal
import socket
import subprocess
import sys

import pytest

import posekit
from posekit.training import processes
from posekit.training.records import read_run, read_runs
from posekit.training.request import Request
from posekit.training.sweep import run_sweep


@pytest.fixture(scope="module")
def recipe(tiny_mpn):
    return [*tiny_mpn, "steps=4"]


@pytest.fixture(scope="module")
def two_ranks(figures, recipe, tmp_path_factory):
    """Spawned, as on a GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "start_method", lambda: "spawn")
        return posekit.train(figures, [*recipe, "trainer.devices=2"], tmp_path_factory.mktemp("two"))


def logged_steps(folder):
    lines = (folder / "metrics.csv").read_text().splitlines()
    return [int(line.partition(",")[0]) for line in lines if ",loss/total," in line]


def test_two_ranks_score_each_photo_once_and_as_one_does(two_ranks, figures):
    alone = posekit.evaluate(two_ranks.folder, figures)
    assert "(21 photos" in two_ranks.score.protocol and alone.protocol == two_ranks.score.protocol
    assert alone.details["PCK"] > 0 and two_ranks.score.columns == pytest.approx(alone.columns)
    assert two_ranks.score.details["per_joint"] == pytest.approx(alone.details["per_joint"])


def test_a_sweep_runs_each_ddp_job_once(figures, tiny_ppn, tmp_path, capfd):
    overrides = [
        *tiny_ppn,
        "steps=2",
        "trainer.devices=2",
        "seed=0,1",
        "data.limit=1",
    ]  # rank 1 has none to score
    assert run_sweep(overrides, Request((str(figures),), tmp_path)) == 0
    assert [logged_steps(run.folder) for run in read_runs(tmp_path)] == [[1, 2], [1, 2]]
    assert capfd.readouterr().err.count("on 2 devices") == 2


def test_ranks_stop_and_go_on_together(command, figures, recipe, two_ranks, same_weights, tmp_path):
    folder = tmp_path / "run"
    arguments = [
        "train",
        "--data",
        figures,
        "--out",
        folder,
        *recipe,
        "trainer.devices=2",
        "trainer.workers=1",
    ]
    ended = command(*arguments, at_step=(1, lambda: os.killpg(0, signal.SIGTERM)))
    assert ended.status == 143 and "saved at step 1" in ended.output, ended.output

    ended = command(*arguments, at_step=(3, lambda: os.kill(os.getpid(), signal.SIGKILL)))
    assert ended.status == 1 and "killed by SIGKILL" in ended.output and "Traceback" not in ended.output

    ended = command(*arguments, at_step=(2, lambda: (folder / ".last.partial.ckpt").symlink_to("/dev/full")))
    assert ended.status == 1 and "No space left" in ended.output and "Traceback" not in ended.output

    assert command(*arguments).status == 0
    assert same_weights(folder, two_ranks.folder) and logged_steps(folder) == [1, 2, 3, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_torchrun_nodes(figures, recipe, two_ranks, same_weights, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    train = [
        "-m",
        "posekit",
        "train",
        "--multirun",
        "--data",
        figures,
        "--out",
        tmp_path,
        *recipe,
        "seed=0,1",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen([*torchrun, f"--master-port={port}", f"--node-rank={node}", *train], env=environment)
        for node in (0, 1)
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    runs = read_runs(tmp_path)
    assert [logged_steps(run.folder) for run in runs] == [[1, 2, 3, 4]] * 2
    assert same_weights(runs[0].folder, two_ranks.folder)
    assert runs[0].scores[0].score == read_run(two_ranks.folder).scores[0].score
