from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from posekit import Poses, Skeleton, draw_poses

HANDS = Skeleton.create(["<script>neck", "left_hand", "right_hand"], [(0, 1), (0, 2)])
BLACK = np.zeros((300, 300, 3), np.uint8)


def person(size=200.0, track=None, confidence=(1.0, 1.0, 1.0)):
    xy = np.array([[[150.0, 80.0], [230.25, 200.5], [70.0, 200.0]]])
    ids = None if track is None else np.array([track])
    return Poses(HANDS, xy, np.array([confidence]), np.array([0.9]), np.array([[0, 0, size, size]]), ids)


def test_a_joint_is_drawn_at_its_place_to_a_fraction_of_a_pixel():
    ink = draw_poses(BLACK, person(confidence=(0, 1, 0))).sum(axis=-1, dtype=float)
    centre = [(ink * grid).sum() / ink.sum() for grid in np.mgrid[:300, :300][::-1]]
    assert np.allclose(centre, (230.25, 200.5), atol=0.25)
    assert not BLACK.any()


def test_it_draws_on_a_path_or_a_pil_image_too(tmp_path):
    (image := Image.fromarray(BLACK)).save(tmp_path / "black.png")
    for picture in (image, tmp_path / "black.png"):
        assert (draw_poses(picture, person()) == draw_poses(BLACK, person())).all()


def test_left_is_pale_and_colour_follows_the_track():
    first, again, second = (draw_poses(BLACK, person(track=track)).astype(int) for track in (1, 1, 2))
    assert first[200, 230].sum() > first[200, 70].sum() + 150
    assert (first == again).all() and (first[200, 70] != second[200, 70]).any()


def test_lines_are_smooth_and_grow_with_the_person():
    small, large = (draw_poses(BLACK, person(size))[140, :150, 0] for size in (80, 600))
    assert (large == 255).sum() > 3 * (small > 0).sum() / 2
    assert len(np.unique(draw_poses(BLACK, person())[100:180, :150, 0])) > 4


def test_people_far_outside_a_tiny_picture():
    far = replace(person(track=12), xy=person().xy * 1e9)
    assert draw_poses(BLACK[:1, :1], far).shape == (1, 1, 3)


def test_a_notebook_gets_an_svg_of_the_joints_that_were_found():
    text = person(track=4, confidence=(1, 1, 0))._repr_svg_()
    svg = ElementTree.fromstring(text)
    circles = [(float(each.get("cx")), float(each.get("cy"))) for each in svg.findall(".//{*}circle")]
    assert len(circles) == 2 and "script" not in text
    assert all(0 < x < float(svg.get("width")) and 0 < y < float(svg.get("height")) for x, y in circles)
    assert svg.find("{*}text").text == "#4 0.90"
    assert ElementTree.fromstring(Poses.empty(HANDS)._repr_svg_()).find("{*}text").text == "nobody"
