"""The pictures to label: photos, the frames of videos, or the training photos of a labelled data set."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder, origin_of
from posekit.core.skeleton import Skeleton
from posekit.datasets.dataset import Dataset
from posekit.datasets.subsets import with_skeleton
from posekit.labelling.drafts import Draft
from posekit.media.photos import photo_size, read_photo, write_photo
from posekit.prediction.sources import OnError, Source

_SHOWN_AS_THEY_ARE = (".jpg", ".jpeg", ".png")
"""Labelling tools show these. Any other photo, and one that EXIF turns, is saved again as upright pixels."""


@dataclass(frozen=True)
class Picture:
    name: str
    """Its path in the new data set, without a suffix."""
    file: Path
    frame: int | None
    read: Callable[[], Pixels]
    given: Draft | None = None
    """Labels that it has already."""
    known_joints: Array | None = None

    def save(self, image: Pixels, folder: OutputFolder, below: str) -> tuple[str, tuple[int, int]]:
        """Put it into the folder, and give its name under `below` and its size."""
        origin = origin_of("label", self.file, self.frame)
        as_it_is = self.frame is None and self.file.suffix.lower() in _SHOWN_AS_THEY_ARE
        if as_it_is and photo_size(self.file).orientation == 1:
            with folder.create(f"{below}/{self.name}", self.file.suffix, origin) as output:
                shutil.copyfile(self.file, output.draft)
        else:
            with folder.create(f"{below}/{self.name}", ".png", origin) as output:
                write_photo(output.draft, image)
        return output.path.relative_to(folder.root / below).as_posix(), (image.shape[1], image.shape[0])


def pictures_in(sources: Sequence[Source], frame_step: int, on_error: OnError) -> Iterator[Picture]:
    """Give each photo, and every `frame_step`-th frame of each video."""
    for source in sources:
        file = Path(source.location)
        if source.live:
            raise PosekitError(f"{source.name} is a camera. Record a video, and label that.")
        if source.kind == "photo":
            yield Picture(source.stem, file, None, partial(read_photo, file))
            continue
        from posekit.media.video import video_frames

        try:
            for frame in video_frames(file, file):
                if frame.number % frame_step == 0:
                    # The video's name is in the file's too, since labelling tools drop the folders.
                    name = f"{source.stem}/{PurePosixPath(source.stem).name}_{frame.number:06}"
                    yield Picture(name, file, frame.number, partial(np.asarray, frame.pixels))
        except PosekitError as error:
            on_error(error)


def labelled_pictures(datasets: Sequence[Dataset], skeleton: Skeleton) -> Iterator[Picture]:
    """Give each data set's training photos, with their labels on this skeleton."""
    for dataset in datasets:
        split = with_skeleton(dataset.splits.get("train") or next(iter(dataset.splits.values())), skeleton)
        visibility = split.visibility * ~split.crowd[:, None]
        unsure = np.zeros(visibility.shape, bool) if split.unsure is None else split.unsure
        labels = Draft(
            split.xy, visibility.astype(int), unsure, split.boxes, np.full(len(visibility), np.nan)
        )
        for photo, file in enumerate(map(Path, split.files.tolist())):
            rows = np.arange(len(labels))[split.people(photo)]
            name = f"{dataset.name}/{file.stem}"
            yield Picture(name, file, None, partial(read_photo, file), labels[rows], split.known_joints)
