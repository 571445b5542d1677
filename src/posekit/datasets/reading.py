"""What the readers share while they read one data set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.faults import MALFORMED, DataError, Fault, refusal
from posekit.datasets.folder import SPLIT_WORDS, PhotoFinder, split_named
from posekit.datasets.subsets import with_skeleton


@dataclass
class Reading:
    root: Path
    """The folder that holds the labels and the photos."""
    category: str | None = None
    needs_photos: bool = True
    """False for scoring, which only looks at the photos that are there, for their EXIF orientation."""
    format: str | None = None
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def photos(self) -> PhotoFinder:
        return PhotoFinder(self.root)

    def find_photo(self, name: str, label_folder: Path, split: str) -> str | None:
        try:
            return self.photos.find(name, label_folder, split)
        except PosekitError:  # it could be either of two
            if self.needs_photos:
                raise
            return None

    @contextmanager
    def noting_faults(self, file: Path, place: str = "") -> Iterator[None]:
        """A fault ends the block, is noted, and the reading goes on."""
        try:
            yield
        except DataError as error:
            self.faults.extend(error.faults)
        except MALFORMED as error:
            self.faults.append(Fault.of(file, error, place))
        except OSError as error:
            self.faults.append(Fault(str(file), f"{error}.", "Check the path and its permissions."))

    @contextmanager
    def blaming(self, file: Path) -> Iterator[None]:
        """A fault ends the reading, and is put down to `file`."""
        try:
            yield
        except DataError:
            raise
        except MALFORMED as error:
            raise DataError(Fault.of(file, error)) from None

    def raise_faults(self) -> None:
        """They move into the error, so that whoever notes it does not have them twice."""
        if self.faults:
            faults, self.faults = self.faults, []
            raise DataError(*faults)

    def split_of(self, file: Path) -> str:
        return split_named(str(file.relative_to(self.root))) or SPLIT_WORDS.get(
            self.root.name.lower(), "train"
        )

    def one_file_a_split(self, files: Sequence[Path]) -> dict[str, Path]:
        """Merging would double the people of a backup copy, so the user chooses."""
        chosen: dict[str, Path] = {}
        for file in files:
            split = self.split_of(file)
            if (other := chosen.setdefault(split, file)) != file:
                both = f"{other.relative_to(self.root)} and {file.relative_to(self.root)}"
                raise refusal(
                    self.root,
                    f"Both {both} label the {split} split.",
                    "Name the label file that you mean in place of the folder.",
                )
        return chosen

    def chosen_categories(self, file: Path, categories: Mapping[str, tuple[str, Sequence[str]]]) -> list[str]:
        """The ids to read, from {id: (name, keypoint names)}. Those with one skeleton are read together."""
        choices = ", ".join(f"{name} ({len(joints)} keypoints)" for name, joints in categories.values())
        fix = f"Choose one with --category: {choices}."
        if self.category is None:
            if len({tuple(joints) for _, joints in categories.values()}) > 1:
                raise refusal(file, "The categories have different skeletons.", fix)
            return list(categories)
        named = [key for key, (name, _) in categories.items() if name.lower() == self.category.lower()]
        if not named and self.category not in categories:
            raise refusal(file, f"No category with keypoints is called {self.category!r}.", fix)
        return named or [self.category]

    def dataset(
        self, splits: dict[str, Split], metric: str = "coco", category_ids: tuple[int | str, ...] = (1,)
    ) -> Dataset:
        """Puts the splits in order, on one skeleton, and drops those without photos."""
        splits = {name: splits[name] for name in ("train", "val", "test") if len(splits.get(name, ()))}
        if not any(split.posed.any() for split in splits.values()):
            self.raise_faults()
            raise refusal(self.root, "No photo has labelled keypoints.", "Label some, and export them again.")
        first, skeleton = next((name, split.skeleton) for name, split in splits.items())
        for name, split in splits.items():
            if differing := set(skeleton.names) ^ set(split.skeleton.names):
                raise refusal(
                    self.root,
                    f"The {first} and {name} splits differ in the keypoints {', '.join(sorted(differing))}.",
                    "Export them with one skeleton.",
                )
            splits[name] = with_skeleton(split, skeleton)
        return Dataset(
            self.root.name, str(self.format), skeleton, splits, metric, self.notes, category_ids, self.root
        )
