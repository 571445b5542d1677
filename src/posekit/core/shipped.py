"""Where the folders that ship with posekit are."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    """Find conf/ or experiments/. A wheel has them inside the package, and a checkout at its root."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
