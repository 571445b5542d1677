"""What earlier releases stored still opens. format-1 was written by posekit 0.1.0, and is never changed."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import posekit
from posekit.inference.runtimes.choice import open_model
from posekit.training.records import read_run, read_runs


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


@pytest.mark.parametrize(
    ("weights", "graph"), [("finished/last.ckpt", "finished/model.onnx"), ("ppn.onnx", "ppn.onnx")]
)
def test_todays_network_gives_what_the_stored_graph_does(stored, weights, graph):
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    (_, today), (_, then) = open_model(stored / weights, "torch", "cpu"), open_model(stored / graph)
    for actual, expected in zip(today(images), then(images), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert len(posekit.load(stored / graph)(stored / "figures/val/000005.jpg")) == 1


def test_the_same_command_finds_a_run_finished_or_resumes_it(stored, capsys):
    assert [record.status for record in read_runs(stored)] == ["finished", "unfinished"]
    overrides, before = read_run(stored / "finished").overrides, (stored / "finished/last.ckpt").read_bytes()
    for name in ("finished", "unfinished"):
        posekit.train(stored / "figures", overrides, stored / name)
    assert (stored / "finished/last.ckpt").read_bytes() == before
    assert read_run(stored / "unfinished").steps == 4
    assert "from its last save" in " ".join(capsys.readouterr().err.split())
