"""Modules from a user's own package, named in a config or a model file as `package.module.Name`.

Importing runs code, so a name from a model file is followed only with the user's leave.
"""

import hashlib
import sys
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from posekit.core.errors import PosekitError

_allowed: set[str] = set()
_imported_sources: dict[str, str] = {}


def names_class(name: str | None) -> bool:
    """Tells a plug-in from a timm name, such as resnet18.a1_in1k, by the capital after its last dot."""
    module, _, attribute = (name or "").rpartition(".")
    return attribute[:1].isupper() and all(part.isidentifier() for part in module.split("."))


def allow(packages: Iterable[str]) -> None:
    _allowed.update(package.partition(".")[0] for package in packages)


def allowed_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.partition(".")[0] in _allowed]


def import_plugin(name: str) -> Any:
    package = name.partition(".")[0]
    if package not in _allowed:
        raise PosekitError(
            f"This model needs {name}, and importing it would run that package's code. If you trust it, "
            f"pass `--trust {package}` (in Python, `trust=[{package!r}]`)."
        )
    module, _, attribute = name.rpartition(".")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise PosekitError(
            f"Could not import {name}: {error}. Install it, or add it to PYTHONPATH."
        ) from error


def import_subclass(name: str, base: type, role: str) -> Any:
    """The name may come from a model file, so only a class of the expected kind is given out."""
    kind = import_plugin(name)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        base_name = f"{base.__module__.replace('nn.modules.module', 'nn')}.{base.__name__}"
        raise PosekitError(f"The {role} {name} must be a subclass of {base_name}.")
    return kind


def dotted_name(value: Any) -> Any:
    """Give a class's importable name, and anything else as it is."""
    return f"{value.__module__}.{value.__qualname__}" if isinstance(value, type) else value


def source_fingerprint(name: str) -> str:
    """Covers the plug-in's whole package, since a change to a helper changes the model too."""
    import_plugin(name)
    top = name.partition(".")[0]
    if top == "__main__":
        raise PosekitError(f"No other program could load {name}. Move it into a module of its own.")
    package = import_module(top)
    files = [
        file for folder in getattr(package, "__path__", []) for file in sorted(Path(folder).rglob("*.py"))
    ]
    # Not the copies that editors keep, such as those in .ipynb_checkpoints.
    files = [file for file in files if not (file.name.startswith(".") or file.parent.name.startswith("."))]
    sources = (file.read_bytes() for file in files or [Path(str(package.__file__))])
    fingerprint = hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]
    if _imported_sources.setdefault(top, fingerprint) != fingerprint:
        # Edited during a sweep or in a notebook: the new run must not train the old code.
        for module in [module for module in sys.modules if module.partition(".")[0] == top]:
            del sys.modules[module]
        invalidate_caches()
        _imported_sources[top] = fingerprint
    return fingerprint
