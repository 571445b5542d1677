from posekit.core.words import counted


def test_only_one_is_singular():
    assert [counted(count, "photo") for count in (0, 1, 1200)] == ["0 photos", "1 photo", "1,200 photos"]


def test_an_irregular_plural_can_be_given():
    assert [counted(count, "person", "people") for count in (1, 2)] == ["1 person", "2 people"]
