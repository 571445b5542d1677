"""What earlier releases stored still opens. format-1 is from 0.1.0 and 0.2.0, and never changes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import posekit
from posekit.inference.runtimes.choice import open_model
from posekit.training.config import compose_config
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


def test_a_run_is_found_under_its_old_name_and_keeps_its_photos_and_defaults(stored, monkeypatch):
    """named-runs was written by 0.2.0, which set other photos aside."""
    monkeypatch.chdir(stored)
    (stored / "named-runs").rename("runs")
    (record,) = read_runs(Path("runs"))

    def with_a_new_default(*arguments):
        config = compose_config(*arguments)
        config.optimizer.lr = 0.123
        config.data.repeats = [3]
        return config

    monkeypatch.setattr("posekit.training.train.compose_config", with_a_new_default)
    run = posekit.train("one-split", record.overrides)
    assert run.folder == record.folder and read_run(run.folder).steps == 4
    assert ",train/lr,0.123" not in (run.folder / "metrics.csv").read_text()
    assert "set aside" in run.score.scored_on and posekit.evaluate(run, "one-split") == run.score
    assert posekit.train("one-split", record.overrides) == run
    assert posekit.train("one-split", [*record.overrides, "augment.blur=1"]).folder != run.folder


def test_a_stored_model_is_scored_on_the_photos_that_its_run_set_aside(stored):
    (folder,) = (stored / "named-runs").iterdir()
    assert "set aside from train" in posekit.evaluate(folder, stored / "one-split").scored_on
    assert "FLATTERED" in posekit.evaluate(stored / "finished", stored / "figures", "train").scored_on


def test_a_stored_checkpoint_opens_as_a_lightning_module(stored):
    module = posekit.MpnModule.load_from_checkpoint(stored / "finished/last.ckpt").eval()
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8)
    (expected,) = open_model(stored / "finished/model.onnx")[1](images)
    np.testing.assert_allclose(module(torch.tensor(images))[0], expected, atol=1e-5)
