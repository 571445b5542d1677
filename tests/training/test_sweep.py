import json
import os
import signal
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import wandb
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

from posekit.core.errors import PosekitError
from posekit.inference.model_files import read_spec
from posekit.training import jobs, sources
from posekit.training.config import compose_config
from posekit.training.records import read_runs
from posekit.training.request import Request
from posekit.training.sweep import run_sweep, sweep_jobs
from posekit.training.wandb_runs import log_table


def wandb_records(file):
    """A LevelDB log: blocks of 32 KiB, of fragments with a checksum, a length and a kind."""
    content, at, pending = file.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending, at = pending + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(pending)
            pending = b""


def wandb_runs(parent):
    """By id: the run's description, and the rows of all its sittings."""
    runs = defaultdict(lambda: [None, []])
    for file in sorted(parent.glob("**/offline-run-*/*.wandb")):
        records = list(wandb_records(file))
        run = next(record.run for record in records if record.HasField("run"))
        runs[run.run_id][0] = run
        runs[run.run_id][1] += [
            values(record.history.item) for record in records if record.HasField("history")
        ]
    return list(runs.values())


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_jobs_are_listed_without_torch():
    script = (
        "import sys, posekit.training.records, posekit.training.sweep as sweep;"
        "print(sweep.sweep_jobs(['model=ppn,mpn', 'size=[64,96]', 'seed=range(2)']), 'torch' in sys.modules)"
    )
    jobs = [[f"model={model}", "size=[64,96]", f"seed={seed}"] for model in ("ppn", "mpn") for seed in (0, 1)]
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{jobs} False\n"


def test_a_sweep_that_cannot_start_is_refused_once(figures, tmp_path):
    with pytest.raises(PosekitError, match="Did you mean seed"):
        run_sweep(["sed=0,1"], Request(out=tmp_path))
    with pytest.raises(PosekitError, match="published at"):
        run_sweep(["data=mpii", "data.path=nowhere", "seed=0,1"], Request(out=tmp_path))


def test_one_training_serves_every_decoding(figures, tiny_ppn, tmp_path, monkeypatch, capsys):
    checked, check = [], sources.checked_dataset
    monkeypatch.setattr(sources, "checked_dataset", lambda *data: checked.append(data) or check(*data))
    overrides = [*tiny_ppn, "steps=2", "ablation=no_scale,full", "model.decoding.nms_iou=0.1,0.2"]
    request = Request((str(figures),), tmp_path / "a, b #${c}", fresh=True)
    assert run_sweep(overrides, request) == 0
    assert len(checked) == 1 and capsys.readouterr().err.count("Training ppn") == 1

    (run,) = read_runs(request.out)
    assert run.folder.name == f"{run.variant}-seed0" and run.requests == sweep_jobs(overrides)
    scorings = [(scored.scoring.ablation, scored.scoring.decoding["nms_iou"]) for scored in run.scores]
    assert scorings == [("no_scale", 0.1), ("no_scale", 0.2), ("full", 0.1), ("full", 0.2)]
    assert ["no_scale" in scored.score.protocol for scored in run.scores] == [True, True, False, False]
    assert read_spec(run.folder / "last.ckpt").decoding == compose_config(["model=ppn"]).model.decoding


def test_a_failed_job_does_not_stop_the_sweep(command, figures, tiny_ppn, tmp_path):
    overrides = [*tiny_ppn, "steps=4", "optimizer.kind=sgd", "optimizer.lr=1e30,-1,0.001"]
    ended = command("train", "-m", "--data", figures, "--out", tmp_path / "runs", *overrides)
    assert ended.status == 1 and "2 of the sweep's jobs failed" in ended.output
    assert "Traceback" not in ended.output
    statuses = {run.config["optimizer"]["lr"]: run.status for run in read_runs(tmp_path / "runs")}
    assert statuses == {1e30: "failed", 0.001: "finished"}


def test_networks_that_are_compared_start_alike(figures, tmp_path, monkeypatch):
    starts = []

    def note(config, request):
        starts.append(request.init)
        return jobs.Outcome(request.overrides, "")

    monkeypatch.setattr("posekit.training.sweep.run_job", note)
    for varied in ("model.architecture.attention=none,sam_b", "seed=0,1"):
        run_sweep(["model=mpn_fast", varied], Request((str(figures),), tmp_path))
    assert starts == ["imagenet", "imagenet", None, None]


def test_parallel_jobs_wait_for_a_run_they_share(command, figures, tiny_ppn, tmp_path):
    arguments = ["train", "-m", "--data", figures, "--out", tmp_path / "runs", *tiny_ppn, "steps=3"]
    arguments += ["trainer.parallel=2", "seed=0,1", "ablation=full,no_global"]

    stopped = command(*arguments, at_step=(2, lambda: os.killpg(0, signal.SIGTERM)))
    assert stopped.status == 143 and "Traceback" not in stopped.output, stopped.output
    (run,) = read_runs(tmp_path / "runs")
    assert (run.folder / "last.ckpt").exists()

    # Only seed 1 has a first step left, and both its jobs are killed there, as if out of memory.
    crashed = command(*arguments, at_step=(1, lambda: os.kill(os.getpid(), signal.SIGKILL)))
    assert crashed.status == 1 and crashed.output.count("killed by SIGKILL") == 2, crashed.output

    ended = command(*arguments)
    assert ended.status == 0 and ended.output.count("Training ppn") == 1, ended.output
    assert [len(run.scores) for run in read_runs(tmp_path / "runs")] == [2, 2]


def test_parallel_jobs_may_each_have_two_ranks(command, figures, tiny_ppn, tmp_path):
    arguments = ["train", "-m", "--data", figures, "--out", tmp_path, *tiny_ppn, "seed=0,1"]
    ended = command(*arguments, "steps=2", "trainer=cpu", "trainer.devices=2", "trainer.parallel=2")
    assert ended.status == 0 and ended.output.count("on 2 devices") == 2, ended.output
    assert [run.status for run in read_runs(tmp_path)] == ["finished"] * 2


@pytest.mark.parametrize(("each", "expected"), [(1, [[0], [1], [1]]), (2, [[0, 1], [2, 3], [2, 3]])])
def test_each_parallel_job_gets_the_gpus_that_are_free(each, expected, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2 * each)
    config = compose_config(["trainer=per_gpu", f"trainer.devices={each}"])
    pool, given = jobs.SideBySide(config.trainer), []

    def start(slot, work):
        pool.children.running[slot] = None
        given.append(work.args[0].trainer.devices)

    def gpu_1_is_done():
        return 1, pool.children.running.pop(1)

    monkeypatch.setattr(pool.children, "start", start)
    monkeypatch.setattr(pool.children, "next_done", gpu_1_is_done)
    for _ in range(3):
        pool.submit(config, Request())
    assert given == expected


def test_wandb_has_one_run_for_each_job(command, figures, tiny_ppn, tmp_path):
    overrides = [*tiny_ppn[:-1], "logger=wandb", "steps=3", "seed=0,1", "ablation=full,no_scale"]
    overrides += ["logger.tags=[paper]", "logger.log_model=true"]
    arguments = ["train", "-m", "--data", figures, "--out", tmp_path / "runs", *overrides]
    stopped = command(*arguments, at_step=(2, lambda: os.killpg(0, signal.SIGTERM)))
    assert stopped.status == 143 and len(read_runs(tmp_path / "runs")) == 1, stopped.output
    assert command(*arguments).status == 0

    runs = wandb_runs(tmp_path / "runs")
    described = sorted((run.run_group, run.display_name) for run, _ in runs)
    assert described == [
        (group, f"{group}, seed {seed}") for group in ("full", "no_scale") for seed in (0, 1)
    ]
    for run, rows in runs:
        assert values(run.config.update)["optimizer.lr"] == compose_config(tiny_ppn).optimizer.lr
        logged = {name for row in rows for name in row}
        assert {"val/score", "val/per_joint/nose", "val/joints"} <= logged
        assert run.tags == ["paper"] and "git.posekit" in values(run.config.update)
        if run.run_group == "full":
            assert [row["step"] for row in rows if "loss/total" in row] == [1, 2, 3]
            assert {"loss/limb", "train/samples_per_second", "train/lr", "val/overlays"} <= logged
    records = [record for file in tmp_path.glob("runs/**/*.wandb") for record in wandb_records(file)]
    assert sum(record.artifact.type == "model" for record in records) == 2
    # Otherwise the sittings of a resumed run replace each other when they are synced.
    assert all(record.run.resume for record in records if record.HasField("run"))


def test_runs_outlive_the_process_of_wandb(command, figures, tiny_ppn, tmp_path):
    def end_wandb():
        for children in Path("/proc/self/task").glob("*/children"):
            for child in children.read_text().split():
                os.kill(int(child), signal.SIGKILL)

    overrides = [*tiny_ppn, "logger=wandb", "steps=4", "seed=0,1"]
    ended = command(
        "train", "-m", "--data", figures, "--out", tmp_path / "runs", *overrides, at_step=(2, end_wandb)
    )
    assert ended.status == 0 and ended.output.count("wandb has stopped") == 2, ended.output
    assert "Traceback" not in ended.output


def test_a_table_is_logged(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "plot.png")
    log_table(
        "ablation",
        ["Row", "AP"],
        [["full", 1.5], ["w/o scale", "missing"]],
        tmp_path / "plot.png",
        compose_config([]).logger,
    )
    wandb.teardown()
    ((run, rows),) = wandb_runs(tmp_path)
    assert run.job_type == "table" and {"tables/ablation", "plots/ablation"} <= set(rows[0])
    (file,) = tmp_path.glob("wandb/offline-run-*/files/media/table/**/*.json")
    assert json.loads(file.read_text())["data"] == [["full", 1.5], ["w/o scale", "missing"]]
