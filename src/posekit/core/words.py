"""Wording for messages."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun, as in "1 photo" or "1,200 photos".

    Give `plural` where adding an "s" is wrong, as in `counted(2, "person", "people")`.
    """
    if count == 1:
        return f"1 {noun}"
    if plural is None:
        plural = f"{noun}s"
    return f"{count:,} {plural}"
