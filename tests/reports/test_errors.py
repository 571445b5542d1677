from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from posekit.core.skeleton import Skeleton
from posekit.metrics.coco import coco_ap
from posekit.metrics.crowding import crowding_ap
from posekit.reports.errors import write_error_report
from posekit.reports.errors_analysis import Verdict, analyse

MARKUP = '<script>alert("x")</script>{{ 7*7 }}&amp;'
SKELETON = Skeleton.create([MARKUP, "left_hand", "right_hand", "left_foot", "right_foot"], [(0, 1), (0, 2)])
PERSON = np.array([[50.0, 10], [10, 40], [90, 40], [30, 110], [70, 110]])
ROW = np.array([PERSON + np.array([150 * place, 0]) for place in range(4)])


def test_each_kind_of_joint_error_is_told_apart(labelled, predicted):
    guess = np.array([ROW[0, 0], ROW[0, 1] + [6, 0], ROW[0, 1], ROW[1, 4], (50, 300)])
    errors = analyse(
        labelled(SKELETON, [ROW[:2]]), predicted(SKELETON, [[guess, ROW[1]]]), 0.3, best_only=False
    )
    assert errors.verdicts.tolist() == [list(Verdict), [Verdict.GOOD] * 5]
    assert errors.distances[0, :3].tolist() == [0, 6, 80]


def test_missed_and_false_people(labelled, predicted):
    truth = labelled(SKELETON, [ROW, [], [PERSON]], crowd=np.array([0, 0, 0, 1, 0], bool))
    poses = [[ROW[0], ROW[0], ROW[3], ROW[1]], [PERSON], [PERSON]]

    errors = analyse(truth, predicted(SKELETON, poses, [0.9, 0.8, 0.7, 0.1, 0.9, 0.9]), 0.3, best_only=False)

    assert errors.missed.tolist() == [False, True, True, False, False]
    assert errors.faint.tolist() == [False, True, False, False, False]
    assert errors.false.tolist() == [False, True, False, True, False]
    assert errors.worst_photos(5).tolist() == [0, 1]


def test_an_unlabelled_bystander_is_not_false(labelled, predicted):
    truth = labelled(SKELETON, [[PERSON]], everyone_labelled=False)
    assert not analyse(truth, predicted(SKELETON, [ROW]), 0.3, best_only=False).false.any()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("poses", [[], [PERSON + 6, ROW[3] + 900]])
def test_the_page_is_self_contained_and_names_stay_text(labelled, predicted, tmp_path, poses):
    photo = tmp_path / "a&lt;b's.png"
    cv2.imwrite(str(photo), np.zeros((120, 1600, 3), np.uint8))
    truth, predictions = labelled(SKELETON, [ROW], files=np.array([str(photo)])), predicted(SKELETON, [poses])

    write_error_report(tmp_path / "report.html", MARKUP, coco_ap(truth, predictions), truth, predictions, 0.3)

    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "script" not in page.tags and page.text.count(MARKUP) >= 3 and photo.name in page.text
    assert [link[:23] for link in page.links] == ["data:image/jpeg;base64,"]
    assert page.tags.count("rect") == (3 if poses else 4)


@pytest.mark.parametrize("metric", [coco_ap, crowding_ap])
def test_the_table_by_joint_says_what_it_shows(labelled, predicted, tmp_path, metric):
    truth = labelled(SKELETON, [[PERSON]])
    predictions = predicted(SKELETON, [[PERSON]])

    write_error_report(tmp_path / "a.html", "", metric(truth, predictions), truth, predictions, 0.3, "mouse")

    text = Page((tmp_path / "a.html").read_text("utf-8")).text
    assert "The score is the mean keypoint similarity, with 0 for a missed mouse." in text
    assert "Wrong mouse" in text and "Wrong person" not in text
