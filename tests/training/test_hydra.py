"""Hydra and Lightning, as their users expect to reach them through `posekit train`."""

import os
import signal

import pytest
import torch
import yaml
from hydra import compose, initialize

import posekit
from posekit.core.errors import PosekitError
from posekit.inference.model_files import read_spec
from posekit.training.config import compose_config
from posekit.training.naming import variant_name
from posekit.training.records import read_run, read_runs


@pytest.fixture
def my_conf(tmp_path):
    files = {
        "ablation/strict.yaml": "model: {decoding: {nms_iou: 0.1}}",
        "experiment/seeds.yaml": "steps: 1\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '0,1'}}}",
    }
    for name, text in files.items():
        (tmp_path / "my conf" / name).parent.mkdir(parents=True)
        (tmp_path / "my conf" / name).write_text(f"# @package _global_\n{text}\n")
    return tmp_path / "my conf"


def test_cfg_and_info_print_and_train_nothing(command, my_conf):
    shown = command("train", "--cfg", "job", "model=mpn", "ablation=[sam_a,mpb16]")
    architecture = yaml.safe_load(shown.output)["model"]["architecture"]
    assert (architecture["attention"], architecture["blocks"], architecture["width"]) == ("sam_a", 16, 104)
    assert "my conf" in command("train", "--info", "searchpath", "--config-dir", my_conf).output
    assert "Defaults List" in command("train", "--info").output


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("prm", "prm"),
        ("scarb", "scarb"),
        ("no_attention", "none"),
        ("skip", "skip"),
        ("mpb24", 24),
        ("mpb32", 32),
    ],
)
def test_an_ablation_changes_one_option(name, changed):
    full, ablated = (
        compose_config(["model=mpn", f"ablation={own}"]).model.architecture for own in ("full", name)
    )
    assert [ablated[key] for key in full if full[key] != ablated[key]] == [changed]


def test_one_command_sweeps_attention_against_blocks_into_one_table(command, figures, tiny_mpn, tmp_path):
    swept = ["ablation=sam_a,sam_b", "model.architecture.blocks=1,2", "seed=0,1"]
    ended = command(
        "train", "-m", "--data", figures, "--out", tmp_path / "runs", *tiny_mpn, "steps=1", *swept
    )
    assert ended.status == 0 and len(read_runs(tmp_path / "runs")) == 8, ended.output
    table = command("table", tmp_path / "runs", "logger=csv").output
    rows = [line for line in table.splitlines() if line.startswith("|") and "sam_" in line]
    assert len(rows) == 4 and all("±" in row for row in rows), table


def test_a_users_ablation_of_the_decoding_shares_the_run(figures, tiny_ppn, my_conf, tmp_path):
    for ablation in ("strict", "full"):
        run = posekit.train(
            figures, tiny_ppn, tmp_path / "run", config_dir=my_conf, steps=1, ablation=ablation
        )
    assert [scored.scoring.decoding["nms_iou"] for scored in read_run(run.folder).scores] == [0.1, 0.3]
    assert read_spec(run.folder / "last.ckpt").decoding["nms_iou"] == 0.3


def test_an_experiment_file_can_be_a_sweep(command, figures, tiny_ppn, my_conf, tmp_path):
    arguments = ["--data", figures, "--out", tmp_path / "runs", "--config-dir", my_conf, *tiny_ppn]
    ended = command("train", *arguments, "experiment=seeds")
    assert [run.seed for run in read_runs(tmp_path / "runs")] == [0, 1], ended.output


def test_a_study_tunes_on_set_aside_photos_and_names_the_best(command, figures, tiny_mpn, tmp_path):
    study = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "optimizer.lr=tag(log,interval(0.001,0.1))"]
    arguments = ["--data", figures, "--out", tmp_path / "runs", *tiny_mpn, "steps=3", "data.metric=pck"]
    ended = command("train", "-m", *arguments, *study)
    runs = read_runs(tmp_path / "runs")
    assert ended.status == 0 and len(runs) == 4, ended.output
    assert all("set aside from train" in run.scores[0].score.scored_on for run in runs)
    best = max(run.scores[0].score.value for run in runs)
    (named,) = (line for line in ended.output.splitlines() if line.startswith("Best: optimizer.lr="))
    assert f"PCK {best:.2f}" in named
    results = yaml.safe_load((tmp_path / "runs/.sweeps/optimization_results.yaml").read_text())
    assert results["best_value"] == pytest.approx(best)


def test_accumulation_is_another_run_and_resumes_exactly(command, figures, tiny_ppn, same_weights, tmp_path):
    recipe = [*tiny_ppn, "steps=5", "+trainer.accumulate_grad_batches=2"]
    unbroken = posekit.train(figures, [*recipe, "+trainer.profiler=simple"], tmp_path / "unbroken")
    for step in (1, 2):  # in the middle of an epoch, and at its end
        stop = (step, lambda: os.killpg(0, signal.SIGTERM))
        assert (
            command("train", "--data", figures, "--out", tmp_path / "run", *recipe, at_step=stop).status
            == 143
        )
    assert same_weights(posekit.train(figures, recipe, tmp_path / "run").folder, unbroken.folder)
    with pytest.raises(PosekitError, match=r"trainer.accumulate_grad_batches \(2 there, the default here\)"):
        posekit.train(figures, recipe[:-1], tmp_path / "run")


def test_two_ranks_accumulate(figures, tiny_ppn, tmp_path):
    trainer = {"devices": 2, "accumulate_grad_batches": 2, "strategy": "ddp"}
    assert read_run(posekit.train(figures, tiny_ppn, tmp_path, steps=2, trainer=trainer).folder).steps == 2


def test_early_stopping_finishes_the_run(figures, tiny_ppn, tmp_path, capsys):
    recipe = [*tiny_ppn, "steps=20", "trainer.validations=20", "callbacks=[early_stopping,best_checkpoint]"]
    recipe += ["+callbacks.early_stopping.min_delta=100", "logger=tensorboard"]
    run = posekit.train(figures, recipe, tmp_path)
    assert read_run(tmp_path).steps == 4 and posekit.load(tmp_path / "checkpoints/best.ckpt").finder
    assert list(tmp_path.glob("tensorboard/events.*"))
    (tmp_path / "result.json").unlink()
    assert posekit.train(figures, recipe, tmp_path) == run and "only scored" in capsys.readouterr().err


def test_a_callback_never_chooses_on_a_benchmarks_test_photos(reference_data, tiny_mpn, tmp_path):
    recipe = [*tiny_mpn, "steps=1", "data.limit=20", "callbacks=best_checkpoint"]
    assert "set aside from train" in posekit.train(reference_data / "lsp", recipe, tmp_path).score.scored_on
    with pytest.raises(PosekitError, match="set-aside training photos"):
        posekit.train(reference_data / "lsp", [*recipe, "data.split=test"], tmp_path)


def test_fast_dev_run_keeps_nothing_and_a_limited_validation_is_completed(figures, tiny_ppn, tmp_path):
    posekit.train(figures, [*tiny_ppn, "+trainer.fast_dev_run=true"], tmp_path / "run")
    assert not (tmp_path / "run").exists()
    limited = ["steps=2", "+trainer.limit_val_batches=1", "+trainer.overfit_batches=0"]
    assert "(21 photos" in posekit.train(figures, [*tiny_ppn, *limited], tmp_path / "run").score.scored_on


def test_the_python_api_takes_what_it_gives(figures, tiny_ppn, tmp_path):
    dataset = posekit.load_dataset(figures)
    with initialize(version_base="1.3"):  # the caller is a Hydra program
        run = posekit.train(dataset, tiny_ppn, tmp_path / "run", steps=2, optimizer={"lr": 0.01})
        assert compose(overrides=["+mine=1"]).mine == 1
    as_dict = dict(word.split("=") for word in tiny_ppn[:2]) | {"optimizer.lr": 0.01, "steps": 2}
    as_dict |= {
        "model": "ppn",
        "model.architecture.widths": [16, 16],
        "size": 64,
        "batch_size": 4,
        "logger": "csv",
    }
    assert posekit.train(figures, as_dict | {"model.decoding.max_proposals": 8}, tmp_path / "run") == run
    exported = posekit.export_onnx(run)
    assert posekit.load(exported).finder and posekit.load(run).finder
    assert posekit.evaluate(run, dataset, out=tmp_path / "eval") == run.score
    assert {file.name for file in (tmp_path / "eval").glob("[!.]*")} == {
        "result.json",
        "predictions.json",
        "report.html",
    }
    module = posekit.PpnModule.load_from_checkpoint(run.folder / "last.ckpt")
    stored = torch.load(run.folder / "last.ckpt", weights_only=True)["state_dict"]
    assert torch.equal(module.ema.head.weight, stored["ema.head.weight"])


def test_runs_are_named_by_what_differs():
    words = ["model=mpn", "ablation=sam_a", "model.architecture.blocks=16", "seed=1", "trainer=ddp"]
    assert variant_name("mpn", words, ["ablation", "model.architecture.blocks", "seed"]) == "sam_a, 16 blocks"
    assert (
        variant_name("ppn_fast", ["optimizer.lr=0.00123456", "size=320"], [])
        == "ppn_fast, lr 0.00123, 320 px"
    )
