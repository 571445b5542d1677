"""Where the folders that ship with posekit are."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    """A wheel holds conf/ and experiments/ inside the package; a checkout has them at its root."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
