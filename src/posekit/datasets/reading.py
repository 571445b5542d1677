"""Holds the state that the readers share while they read one data set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from posekit.datasets.faults import MALFORMED, DataError, Fault, refusal
from posekit.datasets.folder import SPLIT_WORDS, SPLITS, split_named
from posekit.datasets.photo_finder import PhotoFinder


@dataclass
class Reading:
    """One attempt to read a data set: what the user asked for, and the faults and notes gathered so far."""

    root: Path
    """The folder that holds the labels and the photos."""
    category: str | None = None
    """The category that the user chose with --category."""
    needs_photos: bool = True
    """False for scoring, which only looks at the photos that are there, for their EXIF orientation."""
    unlabelled_photos: str | None = None
    """What the user says of photos without labels: "empty", "skip", or nothing."""
    format: str | None = None
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences that tell the user what was assumed or left out."""
    maybe_unlabelled: set[str] = field(default_factory=set)
    """The photos without labels that may either show nobody or never have been looked at."""

    @cached_property
    def photos(self) -> PhotoFinder:
        return PhotoFinder(self.root)

    def fail(self, file: object, cause: str, fix: str) -> None:
        """Records an error, which stops training. The reading goes on, to find any others."""
        self.faults.append(Fault(str(file), cause, fix))

    def warn(self, file: object, cause: str, fix: str) -> None:
        self.faults.append(Fault(str(file), cause, fix, "warning"))

    @contextmanager
    def noting_faults(self, file: Path, place: str = "") -> Iterator[None]:
        """Records an exception from the block as a fault of `file`, so that the reading can go on."""
        try:
            yield
        except DataError as error:
            self.faults.extend(error.faults)
        except MALFORMED as error:
            self.faults.append(Fault.of(file, error, place))
        except OSError as error:
            self.fail(file, f"{error}.", "Check the path and its permissions.")

    @contextmanager
    def blaming(self, file: Path) -> Iterator[None]:
        """Raises an exception from the block again as a DataError about `file`, which ends the reading."""
        try:
            yield
        except DataError:
            raise
        except MALFORMED as error:
            raise DataError(Fault.of(file, error)) from None

    def raise_errors(self) -> None:
        """Raises a DataError if any error is recorded.

        The errors are taken out of `faults`, so that an enclosing `noting_faults` does not record them twice.
        """
        if errors := [fault for fault in self.faults if fault.severity == "error"]:
            self.faults = [fault for fault in self.faults if fault.severity != "error"]
            raise DataError(*errors)

    def relative(self, file: Path) -> str:
        """Gives a file's path from the data folder, or its whole path if it lies outside."""
        return (file.relative_to(self.root) if file.is_relative_to(self.root) else file).as_posix()

    def split_of(self, file: Path) -> str:
        """Works out a file's split from the words in its path. Without any, it is "train"."""
        if file.parent.name in SPLITS and "_mpii_" in file.name:  # PoseTrack's val/012834_mpii_test.json
            return file.parent.name
        return split_named(self.relative(file)) or SPLIT_WORDS.get(self.root.name.lower(), "train")

    def in_split_order(self, files: Sequence[Path]) -> list[Path]:
        """Puts the training labels first, since the first file decides the joints' order."""
        return sorted(files, key=lambda file: SPLITS.index(self.split_of(file)))

    def chosen_categories(self, file: Path, categories: Mapping[str, tuple[str, Sequence[str]]]) -> list[str]:
        """Chooses the ids to read from {id: (name, keypoint names)}.

        Unless the user chose a category, all are read as one, provided that they have the same keypoints.
        """
        choices = ", ".join(
            f"{name or 'unnamed'} ({len(joints)} keypoints)" for name, joints in categories.values()
        )
        fix = f"Choose one with --category: {choices}."
        if self.category is None:
            skeletons = {tuple(joints) for _, joints in categories.values()}
            if len(skeletons) > 1:
                raise refusal(file, "The categories have different skeletons.", fix)
            return list(categories)
        wanted = self.category.lower()
        named = [key for key, (name, _) in categories.items() if (name or "unnamed").lower() == wanted]
        if named:
            return named
        if self.category in categories:  # the user gave an id
            return [self.category]
        raise refusal(file, f"No category with keypoints is called {self.category!r}.", fix)

    def subject_of(self, category_names: Sequence[str]) -> str | None:
        """Names the subject after the one category that was read, and says so if several were pooled."""
        names = [name for name in dict.fromkeys(map(str.strip, category_names)) if name]
        if len(names) > 1:
            self.notes.append(
                f"Pooled {len(names)} categories as one subject: {examples(names, 10)}. "
                "To read one alone, add --category NAME."
            )
        return names[0] if len(names) == 1 else None


def examples(names: Sequence[object], most: int = 3) -> str:
    """Lists the first few names for a message."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
