"""`posekit.label`: writing a model's poses as a data set."""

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
from posekit.core.subjects import shows_people
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.inference.estimator import Estimator
from posekit.labelling import picking
from posekit.labelling.boxes import KnownBoxes
from posekit.labelling.drafts import Draft, Drafter
from posekit.labelling.pictures import Picture, labelled_pictures, pictures_in
from posekit.labelling.writers import FORMATS, DraftedPhoto, Project
from posekit.media.photos import read_photo
from posekit.media.progress import with_progress
from posekit.prediction.sources import OnError, Source, fail, find_sources

Location = str | os.PathLike[str]

CANDIDATES = 2000
"""To pick from long videos, about this many evenly spread frames are looked at."""
FEWEST_WITH_A_SUBJECT = 0.1
"""A model that finds somebody in fewer of the pictures than this does not know the subject."""


@dataclass
class Labelled:
    photos: int = 0
    subjects: int = 0
    blank: bool = False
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
    """Do what `posekit label` does. Without an estimator, the photos are left blank.

    `pick` chooses so many pictures, unlike those of the `labelled` data sets. `boxes` is a COCO file whose
    boxes replace the finder's. With `complete`, the sources are labelled data sets, whose labels are kept.
    """
    locations = [Path(each) for each in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if format not in FORMATS:
        raise PosekitError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if pick is not None and pick < 1:
        raise PosekitError(f"Pick 1 picture or more, not {pick}.")
    if (complete or boxes) and (estimator is None or estimator.refiner is None):
        raise PosekitError("--boxes and --complete need a refiner, which finds the joints in a given box.")
    folder, earlier = OutputFolder(Path(out)), [load_dataset(path) for path in labelled]
    skeleton = estimator.skeleton if estimator else earlier[0].skeleton if earlier else None
    subject = _subject(estimator, earlier)
    pictures = _pictures(locations, folder.root, estimator if complete else None, pick, on_error)
    origin = origin_of("label", *locations, pick, complete, boxes and Path(boxes))
    known = None if boxes is None else KnownBoxes(Path(boxes), subject)
    drafts = None if estimator is None else _Drafts(Drafter(estimator), known, folder.root, origin)

    chosen = None
    if pick is not None:
        chosen, knows_subject = _picked(pick, pictures(), drafts, earlier, on_error)
        if drafts and not knows_subject:
            warnings.warn(
                "The model finds hardly anybody here, so the pictures are left blank.", stacklevel=2
            )
            drafts.forget()
            drafts, subject, skeleton = (
                None,
                _subject(None, earlier),
                earlier[0].skeleton if earlier else None,
            )
    elif earlier:
        raise PosekitError("--labelled tells --pick what it need not choose again. Add --pick N.")

    photos = []
    wanted = (picture for picture in pictures() if chosen is None or picture.name in chosen)
    for picture in with_progress(wanted, "Labelling", len(chosen) if chosen else None):
        try:
            image = picture.read()
        except PosekitError as error:
            on_error(error)
            continue
        draft = drafts.of(picture, image) if drafts else None
        photos.append(DraftedPhoto(*picture.save(image, folder, FORMATS[format].photo_folder), draft))
    if not photos:
        raise PosekitError("There is no picture to label.")
    result = Labelled(
        len(photos), sum(int(photo.draft.posed.sum()) for photo in photos if photo.draft), not drafts
    )
    for name, content in (
        FORMATS[format].files(Project(folder.root.absolute().name, subject, skeleton, photos)).items()
    ):
        stem, dot, suffix = name.rpartition(".")
        with folder.create(stem, dot + suffix, origin) as output:
            output.draft.write_bytes(content)
        result.files.append(output.path)
    if drafts:
        drafts.forget()
    return result


class _Drafts:
    """Makes each picture's draft once. A journal keeps them, so that a stopped command resumes."""

    def __init__(self, drafter: Drafter, boxes: KnownBoxes | None, folder: Path, origin: str) -> None:
        self.drafter, self.boxes = drafter, boxes
        key = hashlib.sha256(os.fsencode(origin + drafter.fingerprint)).hexdigest()[:16]
        self.journal = folder / f".labelling-{key}.jsonl"
        self._made: dict[str, Draft] = {}
        with suppress(FileNotFoundError):
            for line in self.journal.read_bytes().splitlines():
                with suppress(ValueError):  # the line that a kill cut short
                    name, stored = orjson.loads(line)
                    self._made[name] = Draft.from_lists(stored, len(drafter.skeleton))

    def of(self, picture: Picture, image: Pixels) -> Draft:
        key = f"{file_stamp(picture.file)} {picture.frame}"
        if key not in self._made:
            self._made[key] = draft = self._make(picture, image)
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            with self.journal.open("ab") as stream:
                stream.write(b"\n" + orjson.dumps([key, draft.to_lists()]))
        return self._made[key]

    def forget(self) -> None:
        self.journal.unlink(missing_ok=True)

    def _make(self, picture: Picture, image: Pixels) -> Draft:
        if picture.given is not None and picture.known_joints is not None:
            return self.drafter.completed(image, picture.given, picture.known_joints)
        return self.drafter(
            image, self.boxes.of(picture.file) if self.boxes and picture.frame is None else None
        )


def _subject(estimator: Estimator | None, earlier: Sequence[Dataset]) -> str:
    if estimator is None:
        return next((dataset.subject for dataset in earlier if dataset.subject), "subject")
    spec = estimator.stages[-1].spec
    return spec.subject or ("person" if shows_people(spec) else "subject")


def _pictures(
    locations: list[Path], out: Path, completing: Estimator | None, pick: int | None, on_error: OnError
) -> Callable[[], Iterator[Picture]]:
    """Give a way to go through the pictures, which picking does twice."""
    if completing is not None:
        datasets = [load_dataset(location) for location in locations]
        for dataset in datasets:
            lacking = np.array(dataset.skeleton.names)[dataset.skeleton.positions_in(completing.skeleton) < 0]
            if len(lacking):
                warnings.warn(
                    f"The model lacks {', '.join(lacking)}, so these are left out of {dataset.name}.",
                    stacklevel=3,
                )
        return partial(labelled_pictures, datasets, completing.skeleton)
    found = find_sources(locations, on_error)
    # What an earlier command copied into `out` is no source, though `out` may lie among the sources.
    sources = [
        source
        for source in found
        if not Path(source.location).absolute().is_relative_to(out.absolute() / "images")
    ]
    return partial(pictures_in, sources, _frame_step(sources, pick), on_error)


def _frame_step(sources: Sequence[Source], pick: int | None) -> int:
    videos = [Path(source.location) for source in sources if source.kind == "video"]
    if pick is None or not videos:
        return 1
    from posekit.media.video import stated_length

    frames = 0
    for video in videos:
        with suppress(PosekitError):  # it is reported when its frames are read
            frames += stated_length(video) or 0
    return max(1, math.floor(frames / max(CANDIDATES, 4 * pick)))


def _picked(
    count: int,
    pictures: Iterable[Picture],
    drafts: _Drafts | None,
    earlier: Sequence[Dataset],
    on_error: OnError,
) -> tuple[set[str], bool]:
    """Give the names of the chosen pictures, and whether the model knows their subject."""
    names, thumbnails, made, clips = [], [], [], []
    videos: dict[Path, int] = {}
    for picture in with_progress(pictures, "Looking"):
        try:
            image = picture.read()
        except PosekitError as error:
            on_error(error)
            continue
        names.append(picture.name)
        thumbnails.append(picking.thumbnail(image))
        clips.append(-1 if picture.frame is None else videos.setdefault(picture.file, len(videos)))
        if drafts:
            made.append(drafts.of(picture, image))
    if not names:
        return set(), True
    knows_subject = bool(made) and np.mean([draft.posed.any() for draft in made]) >= FEWEST_WITH_A_SUBJECT
    chosen = picking.pick(
        count, np.array(thumbnails), _thumbnails(earlier), made if knows_subject else None, np.array(clips)
    )
    if len(chosen) < count:
        warnings.warn(f"Only {len(chosen)} of the pictures are not labelled yet.", stacklevel=3)
    return {names[at] for at in chosen}, bool(knows_subject)


def _thumbnails(datasets: Sequence[Dataset]) -> Array:
    files = [
        file for dataset in datasets for split in dataset.splits.values() for file in split.files.tolist()
    ]
    return np.reshape(
        [picking.thumbnail(read_photo(file)) for file in files], (-1, picking.THUMBNAIL_SIDE**2)
    )
