import json

import pytest
from typer.testing import CliRunner

from posekit.cli.main import app


@pytest.fixture
def posekit(ppn, monkeypatch):
    monkeypatch.setattr("posekit.inference.loading.load", lambda *_, **__: ppn)
    return lambda *arguments: (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    )


def test_evaluate_writes_what_score_reads(posekit, scenes, tmp_path):
    out = tmp_path / "out"
    result = json.loads(posekit("evaluate", "model", "--data", scenes.root, "--out", out, "--json"))

    assert list(result) == ["metric", "value", "details", "protocol", "scored_on", "conditions"]
    assert json.loads((out / "result.json").read_text()) == result
    assert "model on squares" in (out / "report.html").read_text("utf-8")
    rows = json.loads((out / "predictions.json").read_text())
    assert {(row["image_id"], row["category_id"], "bbox" in row) for row in rows} == {
        (30, 7, False),
        (10, 7, False),
    }
    again = json.loads(posekit("score", out / "predictions.json", "--truth", scenes.root, "--json"))
    assert again["value"] == result["value"] == 100


def test_a_repeat_replaces_its_own_files_but_not_a_runs_result(posekit, scenes, tmp_path):
    (out := tmp_path / "run").mkdir()
    (out / "result.json").write_text("the run's")
    for _ in range(2):
        assert posekit("evaluate", "model", "--data", scenes.root, "--out", out).startswith("OKS AP 100.00")
    assert (out / "result.json").read_text() == "the run's"
    assert {file.name for file in out.glob("[!.]*")} == {
        "result.json",
        "result_2.json",
        "predictions.json",
        "report.html",
    }
