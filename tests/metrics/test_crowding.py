import numpy as np

from posekit import Skeleton
from posekit.metrics.crowding import crowd_index
from posekit.metrics.measure import measure

CORNERS = Skeleton.create(list("abcd"))
SQUARE = np.array([[0.0, 0], [100, 0], [0, 100], [100, 100]])


def test_each_class_of_photos_has_its_own_ap(labelled, predicted):
    photos = [[SQUARE, SQUARE + 200], [], [SQUARE, SQUARE + 50], [SQUARE] * 2]
    truth = labelled(CORNERS, photos)
    np.testing.assert_array_equal(crowd_index(truth), [0, np.nan, 1 / 4, 1])
    found = predicted(
        CORNERS, [photos[0], [SQUARE], [SQUARE + 500], photos[3][:1]], [0.9, 0.8, 0.7, 0.6, 0.5]
    )
    score = measure("crowding", truth, found)
    assert [round(score.details[name]) for name in ("APEasy", "APMedium", "APHard")] == [100, 0, 50]
    assert score.value == measure("coco", truth, found).value
