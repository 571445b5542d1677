"""Groups points into subjects, for labelling tools in which points and boxes are drawn one by one."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from posekit.core.errors import PosekitError
from posekit.core.joint_names import spelling_key
from posekit.core.words import counted
from posekit.datasets.builder import NO_BOX
from posekit.datasets.entries import PhotoEntry
from posekit.datasets.faults import Fault
from posekit.datasets.named_skeletons import numbered_names
from posekit.datasets.reading import Reading, examples
from posekit.datasets.subjects import LabelledPhoto, Slip, Subject, report_slips

_NEAR = 0.5
"""A point may lie this many box sizes outside its box, as a tail may stick out."""
_ALMOST_INSIDE = 0.1
"""A group of points without a box takes one that holds them all within this many box sizes."""


class Point(NamedTuple):
    label: str
    x: float
    y: float
    visibility: int = 2
    group: Hashable = None
    """Shapes of one group belong to one subject."""


class Box(NamedTuple):
    label: str
    corners: Sequence[float]
    """NO_BOX for a rotated rectangle, which only groups points."""
    group: Hashable = None

    def holds(self, point: Point, margin: float = 0.0) -> bool:
        """Tells whether the point is inside, once each side is moved out by `margin` times the box's size."""
        left, top, right, bottom = self.corners
        across, down = margin * (right - left), margin * (bottom - top)
        return left - across <= point.x <= right + across and top - down <= point.y <= bottom + down


class Drawing(NamedTuple):
    """The shapes on one photo, in the order in which they were drawn."""

    entry: PhotoEntry
    place: str
    """Where the user finds it, such as "task 3"."""
    shapes: list[Point | Box]


@dataclass
class _Group:
    """The shapes of one subject."""

    box: Box | None = None
    points: list[Point] = field(default_factory=list)
    position: int = 0
    """The index of its box among the photo's shapes."""
    has_linked_points: bool = False
    """True if it has points that the labeller grouped, and not only ones that lie near its box."""

    @property
    def label(self) -> str:
        return self.box.label if self.box else self.points[0].label


def drop_point(reading: Reading, drawing: Drawing, lacking: str) -> None:
    """Warns of a point that its reader skips. `lacking` is what it has none of: "label" or "position"."""
    cause = f"A point has no {lacking}, and is left out."
    reading.warn(drawing.entry.source, f"{drawing.place}: {cause}", "Complete or delete the point.")


def subjects_from_shapes(
    reading: Reading, drawings: Sequence[Drawing], *, numbered: bool = False
) -> list[LabelledPhoto]:
    """Groups each photo's shapes into subjects. `numbered` says that their order alone tells points apart."""
    _unify_spellings(reading, drawings)
    may_be_numbered = numbered or _labels_name_subjects(drawings)
    slips = []
    grouped = []
    for drawing in drawings:
        try:
            grouped.append((drawing, _groups(drawing.shapes, may_be_numbered)))
        except PosekitError as error:
            slips.append(Slip(drawing.entry, Fault.of(drawing.entry.source, error, drawing.place)))

    counts = _usual_counts([group for _, groups in grouped for group in groups]) if may_be_numbered else {}
    numbered = any(count > 1 for count in counts.values())
    if numbered:
        reading.notes.append(
            "The points have no names of their own, so they are numbered in the order in which they were "
            "clicked. The sheet of `posekit check` shows whether that is right."
        )
    photos = []
    for drawing, groups in grouped:
        try:
            subjects = [_numbered(group, counts) if numbered else _named(group) for group in groups]
            photos.append(LabelledPhoto(drawing.entry, subjects))
        except PosekitError as error:
            slips.append(Slip(drawing.entry, Fault.of(drawing.entry.source, error, drawing.place)))
    report_slips(reading, slips, sum(bool(drawing.shapes) for drawing in drawings))
    return [*photos, *(LabelledPhoto(slip.entry, []) for slip in slips)]


def _unify_spellings(reading: Reading, drawings: Sequence[Drawing]) -> None:
    """Gives each label its commonest spelling, since users retype and rename labels as they go."""

    def key(shape: Point | Box) -> tuple[type, str]:
        return type(shape), spelling_key(shape.label) if len(shape.label) > 1 else shape.label

    counts = Counter((key(shape), shape.label) for drawing in drawings for shape in drawing.shapes)
    usual: dict[tuple[type, str], str] = {}
    for (own, label), _ in counts.most_common():
        usual.setdefault(own, label)
    for drawing in drawings:
        drawing.shapes[:] = [shape._replace(label=usual[key(shape)]) for shape in drawing.shapes]
    if changed := [f"{label!r} as {usual[own]!r}" for own, label in counts if label != usual[own]]:
        reading.notes.append(f"Read the labels {examples(changed)}.")


def _labels_name_subjects(drawings: Sequence[Drawing]) -> bool:
    """Tells whether the points' labels name the subject, such as "mouse", and not the joint."""
    shapes = [shape for drawing in drawings for shape in drawing.shapes]
    point_labels = {shape.label for shape in shapes if isinstance(shape, Point)}
    box_labels = {shape.label for shape in shapes if isinstance(shape, Box)}
    return len(point_labels) == 1 or point_labels <= box_labels


def _usual_counts(groups: Sequence[_Group]) -> dict[str, int]:
    """Gives for each label the number of points that most of its subjects have."""
    counts = defaultdict(list)
    for group in groups:
        if group.points:
            counts[group.label].append(len(group.points))
    return {label: Counter(own).most_common(1)[0][0] for label, own in counts.items()}


def _groups(shapes: list[Point | Box], in_order: bool) -> list[_Group]:
    """Sorts one photo's shapes into subjects. With `in_order`, the drawing order may settle doubts."""
    boxed = [_Group(shape, [], position) for position, shape in enumerate(shapes) if isinstance(shape, Box)]
    unboxed = _place_linked_points(shapes, boxed)
    loose = _Group()
    for position, shape in enumerate(shapes):
        if not isinstance(shape, Point) or shape.group is not None:
            continue
        if boxed:
            _owner(shape, position if in_order else None, boxed).points.append(shape)
        else:
            loose.points.append(shape)
    if loose.points:
        unboxed.append(loose)
    return [*boxed, *unboxed]


def _place_linked_points(shapes: list[Point | Box], boxed: list[_Group]) -> list[_Group]:
    """Gives the points that the labeller grouped to their box, and returns the groups that have no box."""
    boxes_of_group = defaultdict(list)
    for group in boxed:
        assert group.box is not None
        boxes_of_group[group.box.group].append(group)
    linked: dict[Hashable, list[Point]] = defaultdict(list)
    for shape in shapes:
        if isinstance(shape, Point) and shape.group is not None:
            linked[shape.group].append(shape)

    unboxed = []
    for key, points in linked.items():
        owners = boxes_of_group.get(key, [])
        if len(owners) > 1:
            raise PosekitError(
                f"The group {key} has {len(owners)} rectangles.", "Give each subject its own group."
            )
        if not owners:
            free = [group for group in boxed if group.box and group.box.group not in linked]
            owners = [group for group in free if not group.points and _surrounds(group, points)]
        if len(owners) == 1:
            owners[0].points = points
            owners[0].has_linked_points = True
        else:
            unboxed.append(_Group(None, points))
    return unboxed


def _surrounds(group: _Group, points: list[Point]) -> bool:
    box = group.box
    return box is not None and all(box.holds(point, _ALMOST_INSIDE) for point in points)


def _owner(point: Point, position: int | None, boxed: list[_Group]) -> _Group:
    """Finds the box of an ungrouped point. Its `position` among the shapes may decide between several."""
    owners = [group for group in boxed if group.box and group.box.holds(point)]
    if not owners:
        owners = [
            group
            for group in boxed
            if group.box and not group.has_linked_points
            if group.box.holds(point, _NEAR) or (len(boxed) == 1 and group.box.corners == NO_BOX)
        ]
    if not owners:
        raise PosekitError(
            f"The point {point.label!r} belongs to no rectangle.",
            "Draw a rectangle around each subject, and group its points with it.",
        )
    if len(owners) > 1 and position is not None:
        # A subject's rectangle is drawn right before its points, or right after them.
        if boxed[0].position == 0:
            neighbour = [group for group in boxed if group.position < position][-1:]
        else:
            neighbour = [group for group in boxed if group.position > position][:1]
        owners = [group for group in neighbour if group in owners]
    if len(owners) != 1:
        raise PosekitError(
            f"Nothing says whose point {point.label!r} is, since rectangles overlap there.",
            "Group each subject's points with its rectangle.",
        )
    return owners[0]


def _named(group: _Group) -> Subject:
    """Makes a subject whose joints are named by the points' labels."""
    subject = Subject(group.box.label, group.box.corners) if group.box else Subject()
    for point in group.points:
        if point.label in subject.points:
            raise PosekitError(
                f"One subject has the point {point.label!r} twice.",
                "Delete one, or, for two subjects, group each one's points with a rectangle of its own.",
            )
        subject.points[point.label] = (point.x, point.y, point.visibility)
    return subject


def _numbered(group: _Group, counts: dict[str, int]) -> Subject:
    """Makes a subject whose joints are numbered in the order in which they were clicked."""
    subject = Subject(group.label, group.box.corners if group.box else NO_BOX)
    if group.points and len(group.points) != counts[group.label]:
        raise PosekitError(
            f"One subject has {counted(len(group.points), 'point')} and most have {counts[group.label]}, "
            "so their order can't tell which is which.",
            "Give each subject all its points, and a rectangle.",
        )
    for name, point in zip(numbered_names(len(group.points)), group.points, strict=False):
        subject.points[name] = (point.x, point.y, point.visibility)
    return subject
