import numpy as np
from PIL import Image
from scipy.io import loadmat, savemat

from posekit.datasets.load import load_dataset


def test_lsp(reference_data):
    dataset = load_dataset(reference_data / "lsp")
    train, test = dataset.splits.values()
    assert (list(dataset.splits), dataset.metric, test.everyone_labelled) == (["train", "test"], "pck", False)
    assert [*train.photo_ids, *test.photo_ids] == list(range(1, 2001))
    assert test.files[0].endswith("im1001.jpg")
    joints = loadmat(reference_data / "lsp" / "joints.mat")["joints"][..., 1000:].T
    np.testing.assert_array_equal(test.xy, joints[..., :2] - 1)
    np.testing.assert_array_equal(test.visibility, 2 - joints[..., 2])
    assert (test.boxes[:, :2] < test.xy.min(axis=1)).all()
    assert (test.boxes[:, 2:] > test.xy.max(axis=1)).all()


def test_lsp_extended_flags_mean_labelled(tmp_path, refusal):
    joints = np.random.default_rng(0).uniform(1, 30, (14, 3, 2))
    joints[:, 2] = 1
    joints[0, :, 1] = 0, -26, 0
    savemat(tmp_path / "joints.mat", {"joints": joints})
    (tmp_path / "images").mkdir()
    for name in ("im00001.jpg", "im00002.jpg"):
        Image.new("RGB", (32, 32)).save(tmp_path / "images" / name)
    splits = load_dataset(tmp_path).splits
    assert list(splits) == ["train"]
    assert splits["train"].visibility[1].tolist() == [0] + [2] * 13
    np.testing.assert_array_equal(splits["train"].xy[0], joints[:, :2, 0] - 1)

    savemat(tmp_path / "joints.mat", {"joints": joints[:5]})
    assert "shape (5, 3, 2)" in refusal(tmp_path)
    (tmp_path / "joints.mat").write_bytes((tmp_path / "joints.mat").read_bytes()[:150])
    assert "joints.mat: Can't read it as a MATLAB file" in refusal(tmp_path)


def test_a_file_that_would_crash_scipy_is_refused(tmp_path, refusal):
    file = tmp_path / "joints.mat"
    savemat(file, {"joints": np.ones((3, 14, 1))})
    numbers = np.uint32([9, 3 * 14 * 8]).tobytes()  # the tag of so many bytes of doubles
    file.write_bytes(file.read_bytes().replace(numbers, b"\0" + numbers[1:]))
    assert "joints.mat: Can't read it as a MATLAB file" in refusal(tmp_path)
