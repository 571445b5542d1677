"""The error report: one HTML page that needs no other file and runs no script."""

from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_sizes
from posekit.core.subjects import subject_nouns
from posekit.core.words import counted
from posekit.datasets.dataset import Split
from posekit.metrics.matching import one_person_each
from posekit.metrics.pck import pixel_error
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import TITLES, Score
from posekit.reports.errors_analysis import UNJUDGED, Errors, Verdict, analyse
from posekit.reports.errors_photos import picture

_WORST_PHOTOS = 12
_SIZE_STEPS = (64, 128, 256, 512)
"""Where the rows of the table by size begin and end, in pixels of a box's longer side."""
_OKS_METRICS = ("coco", "crowding")
"""The metrics that have no score for a single joint, so that the report shows its keypoint similarity."""
# The name of each kind of error, and its explanation. {one} and {several} name the subjects.
_VERDICTS = {
    Verdict.GOOD: ("Good", "On the label."),
    Verdict.JITTER: ("Jitter", "Near the label. A larger input or a refiner helps."),
    Verdict.SWAP: (
        "Left-right swap",
        "On the other side's joint. Check the flip pairs and the labels' sides.",
    ),
    Verdict.WRONG_PERSON: ("Wrong {one}", "On another one's joint. Add photos of {several} close together."),
    Verdict.STRAY: ("Stray", "Near none of these. Add photos like the worst ones, or train for longer."),
}


def write_error_report(
    path: Path,
    title: str,
    score: Score,
    truth: Split,
    predictions: Predictions,
    threshold: float,
    subject: str | None = "person",
) -> None:
    """Analyse the poses that score `threshold` or more, and write the report to `path`.

    `subject` is what the page calls a labelled individual, such as "person" or "mouse".
    """
    one, several = subject_nouns(subject)
    single = score.metric in ("pck", "pckh") and one_person_each(truth)
    errors = analyse(truth, predictions, threshold, best_only=single)
    template = files("posekit.reports").joinpath("errors.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(template).render(
        title=title,
        score=score,
        metric=TITLES[score.metric],
        shows_similarity=score.metric in _OKS_METRICS,
        counted=counted,
        single=single,
        threshold=threshold,
        bystanders=not truth.everyone_labelled,
        people={name: int(getattr(errors, name).sum()) for name in ("found", "missed", "faint", "false")},
        one=one,
        several=several,
        verdicts={
            verdict: [text.format(one=one, several=several) for text in texts]
            for verdict, texts in _VERDICTS.items()
        },
        overall=_summary(errors.verdicts, errors.distances),
        joints=_joint_rows(errors, score),
        sizes=_size_rows(errors),
        pictures=[picture(errors, photo) for photo in errors.worst_photos(_WORST_PHOTOS)],
    )
    # A file name that is not valid Unicode must not cost the report.
    path.write_text(page, "utf-8", errors="replace")


def _summary(verdicts: Array, distances: Array) -> dict[str, Any]:
    """Summarise some joints: the count and percentage of each verdict, and the median pixel error."""
    judged = verdicts != UNJUDGED
    counts = np.bincount(verdicts[judged], minlength=len(Verdict))
    error = pixel_error(distances, judged)
    return {
        "counts": counts.tolist(),
        "shares": (100 * counts / max(int(counts.sum()), 1)).tolist(),
        "pixels": error if np.isfinite(error) else None,
    }


def _joint_rows(errors: Errors, score: Score) -> list[dict[str, Any]]:
    """Return the rows of the table by joint."""
    per_joint = score.details["per_joint"]
    rows = []
    for joint, name in enumerate(errors.truth.skeleton.names):
        if name not in per_joint:
            continue
        if score.metric in _OKS_METRICS:
            joint_score = 100 * np.nanmean(errors.similarity[:, joint])
        else:
            joint_score = per_joint[name]
        summary = _summary(errors.verdicts[:, joint], errors.distances[:, joint])
        rows.append({"name": name, "score": joint_score, **summary})
    return rows


def _size_rows(errors: Errors) -> list[dict[str, Any]]:
    """Return the rows of the table by size, leaving out the sizes that nobody has."""
    steps = np.digitize(box_sizes(errors.truth.boxes).max(axis=-1), _SIZE_STEPS)
    between = [f"{low} to {high} px" for low, high in pairwise(_SIZE_STEPS)]
    names = [f"Below {_SIZE_STEPS[0]} px", *between, f"From {_SIZE_STEPS[-1]} px"]
    rows = []
    for step, name in enumerate(names):
        people = (steps == step) & (errors.found | errors.missed)
        if people.any():
            row = {
                "name": name,
                "people": int(people.sum()),
                "score": 100 * errors.oks[people].mean(),
                "found": 100 * errors.found[people].mean(),
            }
            rows.append(row | _summary(errors.verdicts[people], errors.distances[people]))
    return rows
