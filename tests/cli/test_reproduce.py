"""The papers' tables at the tiny scale. The tests share one folder of runs, as the tables do."""

import csv
import json
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from posekit.cli.main import app
from posekit.core.errors import PosekitError
from posekit.datasets.figures import write_figures
from posekit.media.photos import read_photo
from posekit.tables.definition import read_definition, table_names
from posekit.tables.reproduction import Reproduction, TableRequest
from posekit.training.records import read_runs

ROOT = Path(__file__).parents[2]


def posekit(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def rows_of(folder):
    with (folder / "table.csv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_figures(tmp_path_factory.mktemp("data") / "my figures", train=4, val=3, side=96)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture
def tiny(data, runs):
    return lambda name, *more: posekit(
        "reproduce", name, "--data", data, "--runs", runs, "--scale", "tiny", *more
    )


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("name", table_names())
def test_each_target_runs_to_its_table(name, data, runs):
    make = ["make", "--dry-run", "--old-file=install", name, f"DATA={data}", f"RUNS={runs}", "SCALE=tiny"]
    lines = subprocess.check_output([*make, "TRAINER=cpu"], cwd=ROOT, text=True).splitlines()
    [command] = [line for line in lines if " reproduce " in line]
    printed = posekit(*shlex.split(command)[1:]).stdout

    definition, folder = read_definition(name), runs / "tables" / name / "tiny-my-figures"
    ours = [row for row in rows_of(folder) if not row["Row"].startswith("Paper's")]
    assert [row["Row"].partition(" (here")[0] for row in ours] == [row.name for row in definition.rows]
    assert {row["Runs"] for row in ours} == {"1"}
    assert not definition.timed or all(float(row["FPS"]) > 0 for row in ours)
    for text in (printed, ours[0]["Table"], (folder / "table.tex").read_text("utf-8")):
        assert "NOT A REPRODUCTION: tiny scale; on my figures" in text
    assert read_photo(folder / "plot.png").std() > 0


def test_tables_share_their_runs(tiny, runs):
    tiny("ppn-table5", "--rows", "resnet-18")
    before = {file: file.stat().st_mtime_ns for file in runs.glob("*/last.ckpt")}
    assert "0 to train" in tiny("ppn-table3-4", "--rows", "resnet-18").stderr
    assert {file: file.stat().st_mtime_ns for file in runs.glob("*/last.ckpt")} == before


def test_a_dry_run_counts_one_training_for_a_backbones_ablations(data, tmp_path):
    options = ("--rows", "ResNet-18", "--seeds", "3,4", "--dry-run", "size=64", "batch_size=2", "init=random")
    result = posekit("reproduce", "ppn-table5", "--data", data, "--runs", tmp_path / "runs", *options)
    said, lines = result.stderr, [line for line in result.stdout.splitlines() if " h  " in line]
    first, second, total = (float(line.split()[0]) for line in lines)
    assert first == second > 0 and total == pytest.approx(2 * first, abs=0.11) and "260,000 steps" in lines[0]
    assert "2 to train, for 6 results" in said and "experiment=ppn_mpii" in said
    assert "on my figures, val split, where the paper has all of MPII" in said
    assert not (tmp_path / "runs").exists()


def test_copied_runs_need_no_checkpoints_and_show_what_they_lack(tiny, runs, tmp_path):
    tiny("mpn-figure6", "--seeds", "0,1")
    copy = shutil.copytree(runs, tmp_path / "copy", ignore=shutil.ignore_patterns("*.ckpt"))
    folder = copy / "tables/mpn-figure6/tiny-my-figures"
    cascade, other, skip, lost = (
        copy / job["run"] for job in json.loads((folder / "plan.json").read_text())["jobs"]
    )
    for run, value in ((cascade, 10.0), (other, 14.0)):
        result = json.loads((run / "result.json").read_text())
        result["scores"][0]["score"]["value"] = value
        (run / "result.json").write_text(json.dumps(result))
    shutil.rmtree(lost)
    (skip / "result.json").unlink()
    (skip / "run.json").write_text(
        json.dumps(json.loads((skip / "run.json").read_text()) | {"error": "No room"})
    )

    printed = posekit("table", "mpn-figure6", "--runs", copy).stdout
    assert "12.0 ± 2.8" in printed and "70.5" in printed
    assert "0 of 2: seed 0 failed, seed 1 missing" in printed and "Skip, seed 0, failed: No room" in printed
    assert float(rows_of(folder)[0]["AP sd"]) == pytest.approx(np.std([10, 14], ddof=1))
    [logged] = folder.glob("wandb/offline-run-*/files/media/table/**/*.table.json")
    assert json.loads(logged.read_text())["data"][0][:2] == ["Cascade", 12.0]


def test_a_detectors_boxes_replace_the_labels(tiny, data, tmp_path):
    labels = json.loads((data / "annotations/person_keypoints_val.json").read_text())["annotations"]
    found = [
        {key: label[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9} for label in labels
    ]
    (tmp_path / "found.json").write_text(json.dumps(found))
    assert "boxes from found.json" in tiny("mpn-table2", "--boxes", tmp_path / "found.json").stdout


def test_a_users_own_sweep(data, tmp_path):
    recipe = read_definition("ppn-table5").recipe.overrides("tiny")
    sweep = ["backbone=test_resnet", "size=128,96", "ablation=full,no_scale", "seed=0,1"]
    posekit("train", "-m", "--data", data, "--out", tmp_path, *recipe, *sweep)
    shutil.rmtree(next(run.folder for run in read_runs(tmp_path) if run.seed and run.config["size"] == 128))
    assert "**Sizes \\& more**" in posekit("table", "Sizes & more", "logger=csv", "--runs", tmp_path).stdout
    assert [(row["Row"], row["Runs"]) for row in rows_of(tmp_path / "tables/sweep")] == [
        ("size=96 ablation=full", "2"),
        ("size=96 ablation=no_scale", "2"),
        ("size=128 ablation=full", "1 of 2: seed 1 missing"),
        ("size=128 ablation=no_scale", "1 of 2: seed 1 missing"),
    ]
    options = ("--metrics", "AP50", "--caption", "By size", "--label", "sizes")
    header = posekit("table", tmp_path, "logger=csv", *options).stdout.splitlines()[2]
    assert header.replace(" ", "") == "|size|ablation|AP50|Parameters(M)|Minutes|Runs|"
    assert "\\caption{By size}\n\\label{tab:sizes}" in (tmp_path / "tables/sweep/table.tex").read_text(
        "utf-8"
    )
    with pytest.raises(PosekitError, match=r"no metric 'AP60'.*AP75"):
        posekit("table", tmp_path, "--metrics", "AP60")


@pytest.mark.parametrize(
    ("gpus", "ranks", "parallel"), [(1, 1, 1), (2, 2, 1), (4, 2, "auto"), (8, 2, "auto")]
)
@pytest.mark.parametrize("name", ["ppn-table5", "mpn-table2"])
def test_many_gpus_share_the_jobs_and_not_the_batch(name, gpus, ranks, parallel, data, tmp_path, monkeypatch):
    monkeypatch.setattr("posekit.training.ranks.device_counts", lambda: {"cuda": gpus, "cpu": 1})
    definition = read_definition(name)
    asked = TableRequest(
        definition, "paper", definition.rows, [0], ["trainer=ddp"], str(data), None, tmp_path
    )
    work = Reproduction(asked)
    assert (work.ranks, work.config.trainer.parallel) == (ranks, parallel)
    assert not any("batch" in caveat or "changed" in caveat for caveat in work.plan.caveats)


@pytest.mark.parametrize(("people", "caveat"), [(2, []), (3, ["scored on 2 of the 3 validation people"])])
def test_the_caption_counts_the_validation_people(people, caveat, reference_data, tmp_path):
    entries = json.loads(next((reference_data / "mpii/sample").rglob("*.json")).read_text())
    data = shutil.copytree(
        reference_data / "mpii/sample",
        tmp_path / "mpii",
        ignore=lambda _, names: [name for name in names if name.endswith(".json")],
    )
    (data / "train.json").write_text(json.dumps(entries[2:]))
    (data / "valid.json").write_text(json.dumps(entries[:2]))
    definition = read_definition("mpn-table4")
    definition = replace(definition, recipe=replace(definition.recipe, people=len(entries), cases=people))
    work = Reproduction(
        TableRequest(definition, "paper", definition.rows, [0], [], str(data), None, tmp_path)
    )
    assert [text.partition(" (")[0] for text in work.plan.caveats] == caveat


def test_mpii_is_scored_by_the_papers_metric(reference_data, tmp_path):
    options = ("--data", reference_data / "mpii/sample", "--runs", tmp_path, "--scale", "tiny")
    printed = posekit("reproduce", "ppn-table1", *options).stdout
    assert "PCKh@0.5" in printed and "Paper's Table 1: ResNet-18" in printed and "97.9" in printed
    with pytest.raises(PosekitError, match=r"groups_v12\.mat.*published at"):
        posekit("reproduce", "ppn-table5", *options)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reproduce ppn-table9", "no table 'ppn-table9'.*ppn-table5"),
        ("reproduce ppn-table5", "published at http://human-pose.*--data PATH"),
        ("reproduce mpn-table1 --data nowhere", "published at https://cocodataset.*--data PATH"),
        ("reproduce ppn-table5 --scale huge", "paper, small, tiny"),
        ("reproduce ppn-table5 --rows vgg", "ResNet-18, full"),
        ("reproduce ppn-table5 --seeds a", "whole numbers"),
        ("reproduce ppn-table5 backbone=resnet34", "--rows"),
        ("reproduce ppn-table5 size=96,128", "one value"),
        ("table ppn-tabel5", "none of the papers' tables"),
    ],
)
def test_mistakes_are_explained(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PosekitError, match=message):
        posekit(*words.split())


def test_a_table_that_was_never_run_shows_the_paper_alone(tmp_path):
    printed = posekit("table", "mpn-table1", "--runs", tmp_path).stdout
    assert printed.count("missing") == 4 and "72.3" in printed
