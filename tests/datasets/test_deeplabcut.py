import shutil

import numpy as np
import pytest

from posekit.datasets.load import load_dataset

TABLE = "labeled-data/test_video/CollectedData_Kim.csv"


@pytest.fixture
def one_animal(make_labels):
    return make_labels(counts=[4], subjects=1)


def edit(file, change):
    file.write_text(change(file.read_text()))


@pytest.mark.parametrize(("seed", "subjects", "columns"), [(0, 1, 1), (1, 1, 3), (2, 2, 3), (3, 3, 3)])
def test_a_project_reads_with_its_edges(tmp_path, make_labels, seed, subjects, columns):
    labels = make_labels(seed, counts=[4], subjects=subjects)
    labels.deeplabcut(tmp_path, animals=columns)
    for path in (tmp_path, tmp_path / "config.yaml", tmp_path / TABLE, tmp_path / "labeled-data"):
        skeleton = labels.assert_read_from(path, boxes=False).skeleton
        assert (list(skeleton.edges), skeleton.flip_pairs) == (labels.edges, ((1, 2),))


def test_as_a_spreadsheet_saves_it(tmp_path, one_animal):
    file = one_animal.deeplabcut(tmp_path) / TABLE
    text = file.read_text().replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")
    file.write_text(text + ";;;\n", "utf-8-sig", newline="\r\n")
    one_animal.assert_read_from(tmp_path, boxes=False)


def test_videos_are_joined_and_keep_their_own_frames(tmp_path, make_labels, one_animal, refusal):
    earlier = make_labels(1, names=["tail", "head"], counts=[2], subjects=1)
    earlier.deeplabcut(tmp_path, "before", animals=1)
    one_animal.deeplabcut(tmp_path, animals=1)
    shutil.copytree(tmp_path / "labeled-data/before", tmp_path / "training-datasets/iteration-0")
    (tmp_path / "labeled-data/before").rename(tmp_path / "labeled-data/renamed")
    split = load_dataset(tmp_path).splits["train"]
    np.testing.assert_allclose(split.xy[0, [3, 0]], earlier.splits["train"][0].points[0, :, :2])
    assert split.unsure.tolist() == [[False, True, True, False]] * 2 + [[False] * 4] * 4
    (tmp_path / "labeled-data/renamed/1.jpg").unlink()
    assert "renamed/1.jpg' is missing" in refusal(tmp_path)


def test_unique_body_parts_are_no_animal(tmp_path, one_animal):
    file = one_animal.deeplabcut(tmp_path) / TABLE
    ends = [",Kim,Kim", ",single,single", ",nest,nest", ",x,y", *[",7,8"] * 4]
    file.write_text("\n".join(map("".join, zip(file.read_text().splitlines(), ends, strict=True))))
    assert "unique body parts nest" in one_animal.assert_read_from(tmp_path, boxes=False).notes[0]
    assert load_dataset(tmp_path, category="single").splits["train"].xy.tolist() == [[[7, 8]]] * 4


def test_rows_without_labels_or_with_a_bad_cell_are_left_out(tmp_path, one_animal):
    *_, spoilt, blank = one_animal.splits["train"]
    blank.points[:] = 0
    edit(
        one_animal.deeplabcut(tmp_path) / TABLE,
        lambda text: text.replace(str(spoilt.points[0, 0, 0]), "#REF!"),
    )
    del one_animal.splits["train"][2:]
    notes = one_animal.assert_read_from(tmp_path, boxes=False).notes
    assert "line 7: '#REF!' is not a number. The photo is left out." in notes[0]
    assert "Left out 1 train photo that nobody labelled." in notes


def test_the_config_chooses_the_scorer_and_the_body_parts(tmp_path, one_animal):
    file = one_animal.deeplabcut(tmp_path, animals=1) / TABLE
    file.with_name("CollectedData_Ann.csv").write_text("never read")
    (tmp_path / "config.yaml").write_text(
        "scorer: Kim\nbodyparts: [tail, head]\nskeleton: [[bodypart1, bodypart2]]"
    )
    dataset = load_dataset(tmp_path)
    np.testing.assert_allclose(
        dataset.splits["train"].xy[0], one_animal.splits["train"][0].points[0, [3, 0], :2]
    )
    for left_out in ("CollectedData_Ann.csv", "left_paw, right_paw", "bodypart1-bodypart2"):
        assert left_out in " ".join(dataset.notes)


def test_a_folder_with_only_hdf5_is_named(tmp_path, one_animal, refusal):
    file = one_animal.deeplabcut(tmp_path) / TABLE
    file.rename(file.with_suffix(".h5"))
    assert "CollectedData_Kim.h5: It has no CSV beside it" in refusal(tmp_path)
