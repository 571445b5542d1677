"""Defines `posekit.label`, which writes a model's poses as a data set."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.files import file_stamp
from posekit.core.output_folder import OutputFolder, origin_of
from posekit.core.skeleton import Skeleton
from posekit.core.subjects import shows_people
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.inference.estimator import Estimator
from posekit.labelling import picking
from posekit.labelling.boxes import KnownBoxes
from posekit.labelling.drafts import Draft, Drafter
from posekit.labelling.pictures import Picture, labelled_pictures, pictures_in
from posekit.labelling.writers import FORMATS, DraftedPhoto, LabelFormat, Project
from posekit.media.photos import read_photo
from posekit.media.progress import with_progress
from posekit.prediction.sources import OnError, Source, fail, find_sources

Location = str | os.PathLike[str]
PictureReader = Callable[[], Iterator[Picture]]
"""A function that starts a new pass over the pictures. Picking needs two passes."""

CANDIDATES = 2000
"""To pick from long videos, about this many evenly spread frames are looked at."""
CANDIDATES_PER_PICK = 4
"""More frames are looked at if that is needed to have this many for each pick."""
MIN_SHARE_WITH_SUBJECT = 0.1
"""A model that finds a subject in a smaller share of the pictures is taken not to know that subject."""


@dataclass
class Labelled:
    """A summary of the data set that `label` wrote."""

    photos: int = 0
    """The number of pictures."""
    subjects: int = 0
    """The number of poses."""
    blank: bool = False
    """Whether the pictures were left without labels."""
    files: list[Path] = field(default_factory=list)
    """The label files."""


def label(
    sources: Location | Sequence[Location],
    out: Location,
    estimator: Estimator | None,
    *,
    pick: int | None = None,
    format: str = "coco",
    labelled: Sequence[Location] = (),
    boxes: Location | None = None,
    complete: bool = False,
    on_error: OnError = fail,
) -> Labelled:
    """Run a model over photos and videos, and write the pictures and its poses as a data set.

    This is what `posekit label` does. A call that was interrupted resumes when it is repeated.

    Args:
        sources: One or several paths of photos, videos or folders. With `complete`, they are data sets.
        out: The folder for the new data set.
        estimator: The model to run, from `posekit.load`, or None to leave the pictures blank.
        pick: Keep only this many pictures, preferring varied ones on which the model does badly.
            None keeps every photo and frame.
        format: The format of the labels: "coco", "cvat" or "label-studio".
        labelled: The paths of data sets that are labelled already, so that `pick` chooses other pictures.
        boxes: A COCO file whose boxes replace the finder's, for the photos that it lists.
        complete: Whether the sources are labelled data sets. Their training labels are kept, and the model
            adds the subjects and the kinds of keypoint that they lack.
        on_error: A function that is called with the PosekitError of each bad file, which is then skipped.
            The default raises the error.

    Returns:
        The numbers of pictures and of poses, and the paths of the label files.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else sources
    locations = [Path(path) for path in paths]
    boxes_file = None if boxes is None else Path(boxes)
    _check_options(estimator, pick, format, needs_refiner=complete or boxes is not None)
    folder = OutputFolder(Path(out))
    earlier = [load_dataset(path) for path in labelled]
    if earlier and pick is None:
        raise PosekitError("--labelled tells --pick what it need not choose again. Add --pick N.")

    if complete:
        assert estimator is not None
        read_pictures = _dataset_reader(locations, estimator.skeleton)
    else:
        read_pictures = _media_reader(locations, folder.root, pick, on_error)
    origin = origin_of("label", *locations, pick, complete, boxes_file)
    drafts = None
    if estimator is not None:
        known_boxes = None if boxes_file is None else KnownBoxes(boxes_file, _subject(estimator, earlier))
        drafts = _DraftCache(Drafter(estimator), known_boxes, folder.root, origin)

    chosen = None
    if pick is not None:
        chosen, knows_subject = _pick_pictures(pick, read_pictures(), drafts, earlier, on_error)
        if drafts is not None and not knows_subject:
            warnings.warn(
                "The model finds hardly anybody here, so the pictures are left blank.", stacklevel=2
            )
            drafts.delete_journal()
            drafts = None
            estimator = None

    photos = _save_pictures(read_pictures(), chosen, drafts, folder, FORMATS[format], on_error)
    project = Project(
        folder.root.absolute().name, _subject(estimator, earlier), _skeleton(estimator, earlier), photos
    )
    files = _write_labels(project, FORMATS[format], folder, origin)
    if drafts is not None:
        drafts.delete_journal()
    subjects = sum(int(photo.draft.posed.sum()) for photo in photos if photo.draft is not None)
    return Labelled(len(photos), subjects, blank=drafts is None, files=files)


def _check_options(estimator: Estimator | None, pick: int | None, format: str, needs_refiner: bool) -> None:
    if format not in FORMATS:
        raise PosekitError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if pick is not None and pick < 1:
        raise PosekitError(f"Pick 1 picture or more, not {pick}.")
    if needs_refiner and (estimator is None or estimator.refiner is None):
        raise PosekitError(
            "--boxes and --complete need a refiner, which finds the joints in a given box. "
            "Name one with --refine, or use the default model."
        )


class _DraftCache:
    """Drafts each picture once, and logs the drafts in a journal file so that an interrupted call resumes."""

    def __init__(self, drafter: Drafter, boxes: KnownBoxes | None, folder: Path, origin: str) -> None:
        self.drafter = drafter
        self.boxes = boxes
        digest = hashlib.sha256(os.fsencode(origin + drafter.fingerprint)).hexdigest()[:16]
        self.journal = folder / f".labelling-{digest}.jsonl"
        self._drafts: dict[str, Draft] = {}
        with suppress(FileNotFoundError):
            for line in self.journal.read_bytes().splitlines():
                with suppress(ValueError):  # a line is cut short if the process was killed while writing it
                    key, stored = orjson.loads(line)
                    self._drafts[key] = Draft.from_lists(stored, len(drafter.skeleton))

    def draft_of(self, picture: Picture, image: Pixels) -> Draft:
        key = f"{file_stamp(picture.file)} {picture.frame}"
        if key not in self._drafts:
            draft = self._make(picture, image)
            self._drafts[key] = draft
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            with self.journal.open("ab") as stream:
                stream.write(b"\n" + orjson.dumps([key, draft.to_lists()]))
        return self._drafts[key]

    def delete_journal(self) -> None:
        self.journal.unlink(missing_ok=True)

    def _make(self, picture: Picture, image: Pixels) -> Draft:
        if picture.given is not None and picture.known_joints is not None:
            return self.drafter.completed(image, picture.given, picture.known_joints)
        if self.boxes is not None and picture.frame is None:
            return self.drafter(image, self.boxes.of(picture.file))
        return self.drafter(image)


def _subject(estimator: Estimator | None, earlier: Sequence[Dataset]) -> str:
    """Return the new data set's category name: the model's or, without one, that of the earlier labels."""
    if estimator is None:
        return next((dataset.subject for dataset in earlier if dataset.subject), "subject")
    spec = estimator.stages[-1].spec
    if spec.subject:
        return spec.subject
    return "person" if shows_people(spec) else "subject"


def _skeleton(estimator: Estimator | None, earlier: Sequence[Dataset]) -> Skeleton | None:
    """Return the new data set's skeleton: the model's or, without one, that of the earlier labels."""
    if estimator is not None:
        return estimator.skeleton
    return earlier[0].skeleton if earlier else None


def _dataset_reader(locations: list[Path], skeleton: Skeleton) -> PictureReader:
    """Return a reader of these data sets' training photos, with their labels on the model's skeleton."""
    datasets = [load_dataset(location) for location in locations]
    for dataset in datasets:
        is_lacking = dataset.skeleton.positions_in(skeleton) < 0
        if is_lacking.any():
            lacking = ", ".join(np.array(dataset.skeleton.names)[is_lacking])
            warnings.warn(
                f"The model lacks {lacking}, so these are left out of {dataset.name}.", stacklevel=3
            )
    return partial(labelled_pictures, datasets, skeleton)


def _media_reader(locations: list[Path], out: Path, pick: int | None, on_error: OnError) -> PictureReader:
    """Return a reader of the photos and video frames at these locations."""
    # `out` may lie among the sources, but the pictures that an earlier call copied there are not sources.
    copies = out.absolute() / "images"
    found = find_sources(locations, on_error)
    sources = [source for source in found if not Path(source.location).absolute().is_relative_to(copies)]
    return partial(pictures_in, sources, _frame_step(sources, pick), on_error)


def _frame_step(sources: Sequence[Source], pick: int | None) -> int:
    """Return the step between the video frames that are looked at, which is above 1 only when picking."""
    videos = [Path(source.location) for source in sources if source.kind == "video"]
    if pick is None or not videos:
        return 1
    from posekit.media.video import stated_length

    frames = 0
    for video in videos:
        with suppress(PosekitError):  # a bad video is reported later, when its frames are read
            frames += stated_length(video) or 0
    return max(1, math.floor(frames / max(CANDIDATES, CANDIDATES_PER_PICK * pick)))


def _readable(pictures: Iterable[Picture], on_error: OnError) -> Iterator[tuple[Picture, Pixels]]:
    """Yield each picture with its pixels, and report those that can't be read to `on_error`."""
    for picture in pictures:
        try:
            image = picture.read()
        except PosekitError as error:
            on_error(error)
        else:
            yield picture, image


def _pick_pictures(
    count: int,
    pictures: Iterable[Picture],
    drafts: _DraftCache | None,
    earlier: Sequence[Dataset],
    on_error: OnError,
) -> tuple[set[str], bool]:
    """Return the names of the chosen pictures, and whether the model knows their subject."""
    names = []
    thumbnails = []
    picture_drafts = []
    clips = []
    clip_of_video: dict[Path, int] = {}
    for picture, image in _readable(with_progress(pictures, "Looking"), on_error):
        names.append(picture.name)
        thumbnails.append(picking.thumbnail(image))
        if picture.frame is None:
            clips.append(picking.NO_CLIP)
        else:
            clips.append(clip_of_video.setdefault(picture.file, len(clip_of_video)))
        if drafts is not None:
            picture_drafts.append(drafts.draft_of(picture, image))
    if not names:
        return set(), True
    with_subject = sum(bool(draft.posed.any()) for draft in picture_drafts)
    knows_subject = with_subject / len(names) >= MIN_SHARE_WITH_SUBJECT
    useful_drafts = picture_drafts if knows_subject else None
    chosen = picking.pick(count, np.array(thumbnails), _thumbnails(earlier), useful_drafts, np.array(clips))
    if len(chosen) < count:
        warnings.warn(
            f"Only {len(chosen)} of the pictures can be picked, not {count}: no more lack labels.",
            stacklevel=3,
        )
    return {names[index] for index in chosen}, knows_subject


def _thumbnails(datasets: Sequence[Dataset]) -> Array:
    thumbnails: list[Array] = []
    for dataset in datasets:
        for split in dataset.splits.values():
            thumbnails += [picking.thumbnail(read_photo(file)) for file in split.files.tolist()]
    return np.reshape(thumbnails, (-1, picking.THUMBNAIL_SIDE**2))


def _save_pictures(
    pictures: Iterable[Picture],
    chosen: set[str] | None,
    drafts: _DraftCache | None,
    folder: OutputFolder,
    label_format: LabelFormat,
    on_error: OnError,
) -> list[DraftedPhoto]:
    """Save the chosen pictures, or all for None, in the output folder, and return them with their drafts."""
    wanted = (picture for picture in pictures if chosen is None or picture.name in chosen)
    total = len(chosen) if chosen else None
    photos = []
    for picture, image in _readable(with_progress(wanted, "Labelling", total), on_error):
        draft = None if drafts is None else drafts.draft_of(picture, image)
        name, size = picture.save(image, folder, label_format.photo_folder)
        photos.append(DraftedPhoto(name, size, draft))
    if not photos:
        raise PosekitError("There is no picture to label. Name readable photos or videos that lack labels.")
    return photos


def _write_labels(
    project: Project, label_format: LabelFormat, folder: OutputFolder, origin: str
) -> list[Path]:
    paths = []
    for name, content in label_format.files(project).items():
        stem, dot, suffix = name.rpartition(".")
        with folder.create(stem, dot + suffix, origin) as output:
            output.draft.write_bytes(content)
        paths.append(output.path)
    return paths
