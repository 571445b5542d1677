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
    root: Path
    """The folder that holds the labels and the photos."""
    category: str | None = None
    needs_photos: bool = True
    """False for scoring, which only looks at the photos that are there, for their EXIF orientation."""
    unlabelled_photos: str | None = None
    """What the user says of photos without labels: "empty", "skip", or nothing."""
    format: str | None = None
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    maybe_unlabelled: set[str] = field(default_factory=set)
    """The photos of which the labels can't say whether they are empty or were never looked at."""

    @cached_property
    def photos(self) -> PhotoFinder:
        return PhotoFinder(self.root)

    def fail(self, file: object, cause: str, fix: str) -> None:
        self.faults.append(Fault(str(file), cause, fix))

    def warn(self, file: object, cause: str, fix: str) -> None:
        self.faults.append(Fault(str(file), cause, fix, "warning"))

    @contextmanager
    def noting_faults(self, file: Path, place: str = "") -> Iterator[None]:
        """A fault ends the block and is recorded, and the reading goes on."""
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
        """A fault ends the reading, and is put down to `file`."""
        try:
            yield
        except DataError:
            raise
        except MALFORMED as error:
            raise DataError(Fault.of(file, error)) from None

    def raise_errors(self) -> None:
        """Moves the errors into an exception, so that whoever records it does not have them twice."""
        if errors := [fault for fault in self.faults if fault.severity == "error"]:
            self.faults = [fault for fault in self.faults if fault.severity != "error"]
            raise DataError(*errors)

    def relative(self, file: Path) -> str:
        return (file.relative_to(self.root) if file.is_relative_to(self.root) else file).as_posix()

    def split_of(self, file: Path) -> str:
        if file.parent.name in SPLITS and "_mpii_" in file.name:  # PoseTrack's val/012834_mpii_test.json
            return file.parent.name
        return split_named(self.relative(file)) or SPLIT_WORDS.get(self.root.name.lower(), "train")

    def in_split_order(self, files: Sequence[Path]) -> list[Path]:
        """Puts the training labels first, since the first file decides the joints' order."""
        return sorted(files, key=lambda file: SPLITS.index(self.split_of(file)))

    def chosen_categories(self, file: Path, categories: Mapping[str, tuple[str, Sequence[str]]]) -> list[str]:
        """Chooses the ids to read from {id: (name, keypoint names)}. Those with one skeleton are pooled."""
        choices = ", ".join(
            f"{name or 'unnamed'} ({len(joints)} keypoints)" for name, joints in categories.values()
        )
        fix = f"Choose one with --category: {choices}."
        if self.category is None:
            if len({tuple(joints) for _, joints in categories.values()}) > 1:
                raise refusal(file, "The categories have different skeletons.", fix)
            return list(categories)
        wanted = self.category.lower()
        named = [key for key, (name, _) in categories.items() if (name or "unnamed").lower() == wanted]
        if not named and self.category not in categories:
            raise refusal(file, f"No category with keypoints is called {self.category!r}.", fix)
        return named or [self.category]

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
