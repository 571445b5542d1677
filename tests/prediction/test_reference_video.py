"""The bundled model and the tracker on a real video, in which six people visit a table one at a time."""

import posekit

# Model-labelled, from contact sheets and the difference from the empty room: the first and last frame
# with any trace of each visitor, their shadow included. Every other frame is empty.
VISITS = [(60, 202), (227, 452), (502, 701), (745, 873), (921, 1206), (1234, 1365)]
COMING_OR_GOING = 20
"""Frames at each end of a visit in which the visitor may be partly out of view."""


def test_one_id_for_each_visit_and_none_in_the_empty_room(reference_data):
    video = reference_data / "video" / "one-by-one-person-detection.mp4"
    reported = [set(each.poses.track_ids.tolist()) for each in posekit.predict(video)]
    ids = [found - {-1} for found in reported]
    assert len(ids) == 1394

    visited = {frame for first, last in VISITS for frame in range(first, last + 1)}
    assert [frame for frame, found in enumerate(reported) if found and frame not in visited] == []
    assert [set().union(*ids[first : last + 1]) for first, last in VISITS] == [{1}, {2}, {3}, {4}, {5}, {6}]
    for first, last in VISITS:
        in_full_view = ids[first + COMING_OR_GOING : last - COMING_OR_GOING]
        assert sum(map(bool, in_full_view)) >= 0.95 * len(in_full_view)
