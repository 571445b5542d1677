"""That training learns, what it starts from, and what it is fairly scored on."""

import json
import shutil

import pytest

import posekit
from posekit.datasets.figures import write_figures
from posekit.inference.model_files import read_spec
from posekit.training.records import read_run


def test_a_short_run_scores_far_above_an_untrained_model(tiny_mpn, tmp_path):
    figures = write_figures(tmp_path / "figures", train=60, val=20, side=128)
    recipe = [
        *tiny_mpn,
        "model.architecture.width=32",
        "batch_size=16",
        "data.metric=pck",
        "optimizer.lr=0.01",
    ]
    untrained, trained = (
        posekit.train(figures, recipe, tmp_path / str(steps), steps=steps) for steps in (1, 120)
    )
    assert untrained.score.value < 15 and trained.score.value > 40, (
        untrained.score.value,
        trained.score.value,
    )


def test_init_keeps_the_size_and_the_network_of_its_model(figures, tiny_mpn, tmp_path):
    first = posekit.train(figures, [*tiny_mpn, "steps=1", "size=[48,80]"], tmp_path / "first")
    plain = ["model=mpn_fast", "steps=1", "batch_size=4", "logger=csv", "trainer.validations=1"]
    second = posekit.train(figures, plain, tmp_path / "second", init=first)
    before, after = (read_spec(run.folder / "last.ckpt") for run in (first, second))
    assert (after.size, after.backbone, after.architecture) == ((48, 80), "test_resnet", before.architecture)


def test_equal_values_and_idle_options_make_no_other_run(figures, tiny_mpn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    same = [
        ["optimizer.weight_decay=0"],
        ["optimizer.weight_decay=0.0"],
        ["optimizer.weight_decay=0", "augment.mosaic=0.5"],
    ]
    assert len({posekit.train(figures, [*tiny_mpn, "steps=1", *own]).folder for own in same}) == 1
    assert "augment.mosaic has no effect" in capsys.readouterr().err


@pytest.fixture
def one_split(tmp_path):
    folder = write_figures(tmp_path / "mine", train=40, val=2, side=96)
    (folder / "annotations/person_keypoints_val.json").unlink()
    shutil.rmtree(folder / "val")
    return folder


def test_evaluate_scores_the_set_aside_photos_of_a_run_or_its_export(one_split, tiny_mpn, tmp_path):
    run = posekit.train(one_split, [*tiny_mpn, "steps=2"], tmp_path / "run")
    assert "set aside from train" in run.score.scored_on and "FLATTERED" not in run.score.scored_on
    assert posekit.evaluate(run, one_split) == posekit.evaluate(run, one_split, "val") == run.score
    assert posekit.evaluate(posekit.export_onnx(run), one_split).scored_on == run.score.scored_on
    assert "FLATTERED: the model trained on 3" in posekit.evaluate(run, one_split, "train").scored_on
    assert "(40 photos" in posekit.evaluate("mpn_fast", one_split).scored_on

    shutil.copytree(one_split / "train", one_split / "val")
    labels = one_split / "annotations"
    shutil.copy(labels / "person_keypoints_train.json", labels / "person_keypoints_val.json")
    assert "FLATTERED" in posekit.evaluate(run, one_split).scored_on


@pytest.mark.parametrize("memory_gb", [2, 0])
def test_the_weights_outlast_a_deleted_photo(command, one_split, tiny_ppn, tmp_path, memory_gb):
    recipe = [*tiny_ppn, "steps=12", f"trainer.memory_gb={memory_gb}"]
    delete = (3, lambda: shutil.rmtree(one_split / "train"))
    ended = command("train", "--data", one_split, "--out", tmp_path / "run", *recipe, at_step=delete)
    assert ended.status == 1 and "does not exist" in ended.output and "Traceback" not in ended.output
    assert posekit.load(tmp_path / "run").finder and read_run(tmp_path / "run").status == "failed"


def test_a_users_files_are_never_replaced(command, figures, tiny_ppn, tmp_path):
    project, other_data = tmp_path / "project", write_figures(tmp_path / "other", train=2, val=3, side=96)
    project.mkdir()
    mine = [project / name for name in ("validation.jpg", "table.tex", "model.onnx", "photo.jpg")]
    for file in mine:
        file.write_text("mine")
    run = posekit.train(figures, [*tiny_ppn, "steps=1"], tmp_path / "runs/one")
    shutil.copy(run.folder / "last.ckpt", project / "weights.ckpt")

    assert "holds a validation.jpg" in command("train", "--data", figures, "--out", project, *tiny_ppn).output
    assert "table_2.tex" in command("table", tmp_path / "runs", "--out", project, "logger=csv").output
    assert command("export", run.folder, "--out", project / "model.onnx").status == 1
    assert command("check", figures, "--out", project / "photo.jpg").status == 1
    (project / ".exporting-left").mkdir()
    for _ in range(2):
        assert posekit.export_onnx(run, project).path.name == "model_2.onnx"
    assert all(file.read_text() == "mine" for file in mine) and not (project / ".exporting-left").exists()

    for data in (figures, other_data, figures):
        posekit.evaluate(run, data, out=project)
    results = {file.name: json.loads(file.read_text())["scored_on"] for file in project.glob("result*.json")}
    assert (
        len(results) == 2 and "21 photos" in results["result.json"] and "3 photos" in results["result_2.json"]
    )
