"""Whatever stops a run, it goes on from its last save to the weights of an unbroken one."""

import json
import os
import signal
from pathlib import Path

import pytest
import torch

import posekit
from posekit.core.errors import PosekitError
from posekit.lightning import module, scoring
from posekit.training import callbacks
from posekit.training.records import read_run


@pytest.fixture(scope="module")
def recipe(tiny_mpn):
    return [*tiny_mpn, "epochs=1.25"]


@pytest.fixture(scope="module")
def unbroken(figures, recipe, tmp_path_factory):
    return posekit.train(figures, recipe, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def arguments(figures, recipe, tmp_path):
    return ["train", "--data", figures, "--out", tmp_path / "run", *recipe, "trainer.workers=2"]


def saved_step(folder):
    return torch.load(folder / "last.ckpt", weights_only=True)["global_step"]


def losses(folder):
    return [line for line in (folder / "metrics.csv").read_text().splitlines() if ",loss/" in line]


def test_signals_to_the_process_group_save_and_exit(command, arguments, unbroken, same_weights, tmp_path):
    folder = tmp_path / "run"
    for step, number in ((2, signal.SIGTERM), (5, signal.SIGINT)):
        ended = command(*arguments, at_step=(step, lambda number=number: os.killpg(0, number)))
        assert ended.status == 128 + number, ended.output
        assert f"saved at step {step}" in ended.output and "Traceback" not in ended.output
        assert saved_step(folder) == step and read_run(folder).status == "unfinished"
    ended = command(*arguments)
    assert ended.status == 0 and "\n\n" not in ended.output, ended.output
    assert same_weights(folder, unbroken.folder)
    assert losses(folder) == losses(unbroken.folder)


def test_kills_lose_only_what_was_not_saved(command, arguments, unbroken, same_weights, tmp_path):
    folder = tmp_path / "run"
    arguments.append("trainer.save_minutes=0")

    def die_in_the_save():
        def fsync(descriptor):
            os.ftruncate(descriptor, 1000)
            os.killpg(0, signal.SIGKILL)

        os.fsync = fsync

    # Not the group: its workers live on for a while, and must not keep the folder locked.
    ended = command(*arguments, at_step=(3, lambda: os.kill(os.getpid(), signal.SIGKILL)))
    assert ended.status == -signal.SIGKILL and saved_step(folder) == 2
    ended = command(*arguments, at_step=(5, die_in_the_save))
    assert ended.status == -signal.SIGKILL, ended.output
    assert (folder / ".last.partial.ckpt").exists() and saved_step(folder) == 4

    def die_before_the_result():
        scoring.gathered = lambda *_: os.killpg(0, signal.SIGKILL)

    assert command(*arguments, at_step=(5, die_before_the_result)).status == -signal.SIGKILL
    assert read_run(folder).status == "unfinished"
    ended = command(*arguments)
    assert ended.status == 0 and "only scored" in ended.output, ended.output
    assert same_weights(folder, unbroken.folder) and losses(folder) == losses(unbroken.folder)
    assert read_run(folder).scores[0].score == unbroken.score
    assert (folder / "validation.jpg").exists() and not (folder / ".last.partial.ckpt").exists()


def test_a_signal_cuts_a_validation_short(command, figures, tiny_ppn, same_weights, tmp_path):
    recipe = [*tiny_ppn, "steps=4", "trainer.validations=2"]
    arguments = ["train", "--data", figures, "--out", tmp_path / "run", *recipe]

    def signal_in_validation():
        build = scoring.evaluation_for
        scoring.evaluation_for = lambda *given: os.killpg(0, signal.SIGTERM) or build(*given)

    ended = command(*arguments, at_step=(1, signal_in_validation))
    assert ended.status == 143 and saved_step(tmp_path / "run") == 2, ended.output
    assert "val/" not in (tmp_path / "run" / "metrics.csv").read_text()
    folders = [posekit.train(figures, recipe, tmp_path / name).folder for name in ("run", "unbroken")]
    assert same_weights(*folders)


def test_minutes_count_across_resumes(command, figures, tiny_ppn, tmp_path):
    recipe = [*tiny_ppn, "minutes=5"]

    def stop_with_all_time_spent():
        callbacks.TrainingTimer.on_save_checkpoint = lambda *given: given[-1].update(seconds=299.999)
        os.killpg(0, signal.SIGTERM)

    command(
        "train", "--data", figures, "--out", tmp_path / "run", *recipe, at_step=(3, stop_with_all_time_spent)
    )
    record = read_run(posekit.train(figures, recipe, tmp_path / "run").folder)
    assert record.steps == 5 and record.minutes >= 5  # a process's first step is not timed


def test_a_full_disk_leaves_the_earlier_save(command, arguments, tmp_path):
    folder = tmp_path / "run"
    fill_the_disk = (3, lambda: (folder / ".last.partial.ckpt").symlink_to("/dev/full"))
    ended = command(*arguments, "trainer.save_minutes=0", at_step=fill_the_disk)
    assert ended.status == 1 and "Traceback" not in ended.output
    assert "No space left on device. The earlier one is intact." in ended.output
    assert saved_step(folder) == 2 and posekit.load(folder).refiner


def test_a_loss_that_is_not_finite_stops_the_run(figures, recipe, tmp_path, monkeypatch):
    healthy = module.PoseModule.losses

    def ailing(self, batch):
        factor = float("nan") if self.global_step == 2 else 1
        return {name: term * factor for name, term in healthy(self, batch).items()}

    monkeypatch.setattr(module.PoseModule, "losses", ailing)
    with pytest.raises(PosekitError, match=r"not finite at step 3.*last good save"):
        posekit.train(figures, [*recipe, "trainer.save_minutes=0"], tmp_path)
    saved = torch.load(tmp_path / "last.ckpt", weights_only=True)
    assert saved["global_step"] == 2 and all(value.isfinite().all() for value in saved["state_dict"].values())
    assert read_run(tmp_path).status == "failed" and "diverged" in read_run(tmp_path).error


def test_a_run_records_where_it_came_from(unbroken, recipe):
    run = json.loads((unbroken.folder / "run.json").read_text())
    assert run["seed"] == 0 and run["requests"] == [recipe]
    assert run["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert [(entry["name"], len(entry["fingerprint"])) for entry in run["data"]] == [("figures 21", 16)]
    if (Path(posekit.__file__).parents[2] / ".git").exists():
        assert len(run["git"]["posekit"].removesuffix("-dirty")) == 40


def test_the_score_is_that_of_evaluate(unbroken, figures):
    assert unbroken.score.details["PCK"] > 0
    assert posekit.evaluate(unbroken.folder, figures) == unbroken.score
