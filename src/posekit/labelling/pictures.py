"""Lists the pictures to label: photos, the frames of videos, or a labelled data set's training photos."""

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

_COPIED_SUFFIXES = (".jpg", ".jpeg", ".png")
"""Labelling tools can show these formats, so such photos are copied unless their EXIF tag rotates them."""
_EXIF_UPRIGHT = 1


@dataclass(frozen=True)
class Picture:
    """A photo or a video frame that may go into the new data set."""

    name: str
    """Its path in the new data set, without a suffix."""
    file: Path
    """The photo or video that it comes from."""
    frame: int | None
    """Its frame number, or None for a photo."""
    read: Callable[[], Pixels]
    given: Draft | None = None
    """The labels that it has already, if it comes from a data set."""
    known_joints: Array | None = None
    """Which of the model's keypoints that data set labels, (K,)."""

    def save(self, image: Pixels, folder: OutputFolder, subfolder: str) -> tuple[str, tuple[int, int]]:
        """Copy the photo, or save the pixels as a PNG. Return its path in `subfolder`, and its size."""
        origin = origin_of("label", self.file, self.frame)
        is_common_photo = self.frame is None and self.file.suffix.lower() in _COPIED_SUFFIXES
        if is_common_photo and photo_size(self.file).orientation == _EXIF_UPRIGHT:
            with folder.create(f"{subfolder}/{self.name}", self.file.suffix, origin) as output:
                shutil.copyfile(self.file, output.draft)
        else:
            with folder.create(f"{subfolder}/{self.name}", ".png", origin) as output:
                write_photo(output.draft, image)
        height, width = image.shape[:2]
        return output.path.relative_to(folder.root / subfolder).as_posix(), (width, height)


def pictures_in(sources: Sequence[Source], frame_step: int, on_error: OnError) -> Iterator[Picture]:
    """Yield each photo, and every `frame_step`-th frame of each video."""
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
    """Yield each data set's training photos, with their labels converted to this skeleton.

    A data set without training photos gives its first split instead.
    """
    for dataset in datasets:
        split = dataset.splits.get("train")
        if not split:
            split = next(iter(dataset.splits.values()))
        split = with_skeleton(split, skeleton)
        visibility = np.where(split.crowd[:, None], 0, split.visibility).astype(int)
        unsure = np.zeros(visibility.shape, bool) if split.unsure is None else split.unsure
        labels = Draft(split.xy, visibility, unsure, split.boxes, score=np.full(len(visibility), np.nan))
        for photo, file in enumerate(map(Path, split.files.tolist())):
            rows = np.arange(len(labels))[split.people(photo)]
            name = f"{dataset.name}/{file.stem}"
            yield Picture(name, file, None, partial(read_photo, file), labels[rows], split.known_joints)
