"""Options are frozen dataclasses whose annotations state their ranges. This checks and compares them.

pydantic does the checking, and is imported only then, so that loading a model need not wait for it.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields
from functools import cache
from typing import Annotated, Any, Literal, cast

from posekit.core.errors import PosekitError


class Limits:
    """Marks an annotation with pydantic's constraints, such as `ge=0` or `min_length=1`."""

    def __init__(self, **constraints: Any) -> None:
        self.constraints = constraints

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self.constraints


Auto = Literal["auto"]
Share = Annotated[float, Limits(ge=0, le=1)]
Positive = Annotated[float, Limits(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Limits(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Limits(ge=0)]
PositiveCount = Annotated[int, Limits(ge=1)]


def checked_options[Options](kind: type[Options], values: Mapping[str, Any], section: str = "") -> Options:
    """Build options from a user's values, or raise a PosekitError that names the first wrong one.

    `section` is the path that messages put before a key, such as "model.loss.".
    """
    from pydantic import ValidationError

    known = option_names(kind)
    if unknown := [name for name in values if name not in known]:
        raise PosekitError(f"There is no setting {section}{unknown[0]}. Its section has {', '.join(known)}.")
    try:
        # For JSON, pydantic's strict mode takes a list as a tuple and 1 as a float,
        # but still refuses "1" or true as a number.
        as_json = json.dumps(dict(values), default=_plain_value)
        return _adapter(cast(Any, kind)).validate_json(as_json, strict=True)
    except ValidationError as error:
        raise PosekitError(_complaint(error.errors(), values, section)) from error


def option_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def option_values(options: Any) -> dict[str, Any]:
    """Give all the options as plain data, with lists in place of tuples."""
    return json.loads(json.dumps({name: getattr(options, name) for name in option_names(options)}))


def changed_values(options: Any, unused: Collection[str] = ()) -> dict[str, Any]:
    """Give the options that differ from their defaults, except the `unused` ones, which have no effect.

    A run's identity holds only these, so that it stays the same when a later release adds an option.
    """
    values = option_values(options)
    for field in fields(options):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if field.name in unused or getattr(options, field.name) == default:
            del values[field.name]
    return values


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _plain_value(value: object) -> Any:
    """Convert a NumPy number or array for JSON, and refuse any other value that JSON can't hold."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise PosekitError(f"A setting must be a number, a text or a list of them, not {value!r}.")


def _complaint(faults: list[Any], values: Mapping[str, Any], section: str) -> str:
    """Reword pydantic's errors as one sentence about the first wrong option."""
    if not faults[0]["loc"]:  # the class's own check failed, which relates several options
        return f"{section}{faults[0]['ctx']['error']}"
    key = faults[0]["loc"][0]
    if key not in values:
        return f"The setting {section}{key} is missing."
    # pydantic says "Input should ...", once for each member of a union. For a tuple that is too short, it
    # says "Field required" instead.
    rules = [
        fault["msg"].partition(" should ")[2] or "have more entries"
        for fault in faults
        if fault["loc"][0] == key
    ]
    wanted = " or ".join(dict.fromkeys(rules)).replace(" or be ", " or ")
    return f"{section}{key}={values[key]} should {wanted.replace(' after validation', '')}."
