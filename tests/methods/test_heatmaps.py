import cv2
import numpy as np
import pytest

from posekit.methods.heatmaps import locate_peaks
from posekit.methods.refiner import mean_confidence


@pytest.mark.parametrize("blur", [1, 5, 9])
def test_the_quarter_offset_follows_the_papers_protocol(blur):
    maps = np.zeros((3, 7, 40, 30), np.float32)
    maps[..., 10:-10, 10:-10] = np.random.default_rng(0).random((3, 7, 20, 10))
    cells, confidence = locate_peaks(maps, blur, "quarter")
    for at in np.ndindex(3, 7):
        smooth = cv2.GaussianBlur(maps[at], (blur, blur), 0)
        first, second = np.column_stack(np.unravel_index(np.argsort(-smooth, axis=None)[:2], smooth.shape))
        cell = first + 0.25 * (second - first) / np.linalg.norm(second - first)
        assert cells[at] == pytest.approx(cell[::-1])
        assert confidence[at] == maps[at][tuple(first)]


@pytest.mark.parametrize("subpixel", ["dark", "quarter"])
def test_any_map_gives_a_finite_point_at_the_crop(subpixel):
    maps = np.random.default_rng(0).normal(size=(50, 5, 16, 12)).astype(np.float32)
    maps[0] = np.array([0, 1, -1, 7, np.nan])[:, None, None]
    before = maps.copy()
    cells, confidence = locate_peaks(maps, 5, subpixel)
    assert ((cells >= -1) & (cells <= (12, 16))).all()
    assert confidence[0].tolist() == [0, 1, 0, 1, 0]
    np.testing.assert_array_equal(maps, before)


def test_hidden_joints_lower_a_score_only_in_the_papers_protocol():
    confidence = np.array([[0.9, 0.7, 0.0, 0.0], [0.1, 0.1, 0.0, 0.0]])
    assert mean_confidence(confidence, 0.0) == pytest.approx([0.4, 0.05])
    assert mean_confidence(confidence, 0.2) == pytest.approx([0.8, 0.05])
