import numpy as np
import pytest

from posekit.core.errors import PosekitError
from posekit.core.skeletons import COCO
from posekit.datasets import figures
from posekit.datasets.figure import StickFigure
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import fingerprint


@pytest.mark.parametrize("seed", range(5))
def test_the_drawing_lies_on_its_labels(seed):
    figure = StickFigure.random(np.random.default_rng(seed), np.array([300, 300]), 400)
    canvas = np.zeros((600, 600, 3), np.uint8)
    figure.draw(canvas)
    nose = np.argwhere((canvas == [220, 40, 40]).all(axis=-1)).mean(axis=0)[::-1]
    np.testing.assert_allclose(nose, figure.xy[0], atol=0.5)
    painted = np.argwhere(canvas.any(axis=-1))[:, ::-1]
    np.testing.assert_allclose([*painted.min(axis=0), *painted.max(axis=0)], figure.box, atol=8)
    assert figure.xy[COCO.names.index("left_hip"), 0] > figure.xy[COCO.names.index("right_hip"), 0]


def test_a_written_set_is_seeded_and_reads_as_coco(tmp_path):
    first, second = (load_dataset(figures.write_figures(tmp_path / name, 40, 3)) for name in "ab")
    assert first.skeleton == COCO
    assert fingerprint(first.splits["train"]) == fingerprint(second.splits["train"])
    assert {1, 2, 3} <= set(np.diff(first.splits["train"].first_person))
    with pytest.raises(PosekitError, match="not empty"):
        figures.write_figures(tmp_path / "a")


def test_the_named_set_is_generated_once(monkeypatch, own_cache):
    write, calls = figures.write_figures, []
    monkeypatch.setattr(figures, "write_figures", lambda folder: calls.append(folder) or write(folder, 3, 2))
    assert load_dataset("figures").name == "figures"
    assert load_dataset("figures").root.is_relative_to(own_cache)
    assert len(calls) == 1


def test_the_users_own_folder_of_that_name_wins(tmp_path, labels, monkeypatch):
    labels.yolo(tmp_path / "figures")
    monkeypatch.chdir(tmp_path)
    labels.assert_read_from("figures")
