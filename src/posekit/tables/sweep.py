"""A table of a user's own runs: a row for each variant, named by the overrides that differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from posekit.metrics.score import TITLES
from posekit.tables.paper import Report
from posekit.tables.plan import Result
from posekit.tables.scores import (
    DETAILS,
    RUNS,
    Cells,
    assembled,
    mark_best,
    run_notes,
    score_cells,
    scores_of,
)
from posekit.tables.table import Number
from posekit.training.config import key_of
from posekit.training.naming import is_incidental, with_short_floats
from posekit.training.records import RunRecord

_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?)")


@dataclass
class _Variant:
    """One row: the runs that differ only in their seed, scored in one way."""

    overrides: list[str]
    records: list[RunRecord]
    """The run of each seed, finished or not."""
    results: dict[int, Result] = field(default_factory=dict)
    """The result of each run, by its seed."""


def sweep_report(title: str, records: Sequence[RunRecord]) -> Report:
    """Build a table of these runs, with a row for each variant and its mean over the seeds."""
    variants = _variants(records)
    seeds = sorted({record.seed for record in records})
    results = {
        name: [variant.results.get(seed, Result(seed, "missing")) for seed in seeds]
        for name, variant in zip(_names(variants), variants, strict=True)
    }
    scores = [score for row_results in results.values() for score in scores_of(row_results)]
    photos_differ = len({score.scored_on for score in scores}) > 1
    factors = _factors(variants)
    rows: list[Cells] = []
    for at, (name, row_results) in enumerate(results.items()):
        row_scores = scores_of(row_results)
        score_column = TITLES[row_scores[0].metric] if row_scores else ""
        cells: Cells = {"Row": name, **score_cells(row_results, score_column)}
        cells |= {factor: values[at] for factor, values in factors.items()}
        if row_scores and photos_differ:
            cells["Scored on"] = row_scores[0].scored_on
        rows.append(cells | _cost_cells(variants[at]))
    metrics = [TITLES[score.metric] for score in scores]
    if not photos_differ:  # scores on different photos can't be compared
        mark_best(rows, [*metrics, *DETAILS])
    columns = ["Row", *factors, "Scored on", *metrics, *DETAILS, "Parameters (M)", "Minutes", RUNS]
    table = replace(assembled(title, columns, rows, run_notes(results)), factors=len(factors))
    return Report(table, metrics[0] if metrics else "Score", label=title)


def _cost_cells(variant: _Variant) -> Cells:
    cells: Cells = {}
    parameters = variant.records[0].parameters
    if parameters:
        cells["Parameters (M)"] = Number((parameters / 1e6,), 2)
    minutes = [record.minutes for record in variant.records if record.minutes is not None]
    if minutes:
        cells["Minutes"] = Number((sum(minutes) / len(minutes),))
    return cells


def _factors(variants: Sequence[_Variant]) -> dict[str, list[str]]:
    """Return a column of values for each setting that differs, or none if they can't tell all rows apart."""
    settings = [_settings(variant) for variant in variants]
    keys = dict.fromkeys(key for row in settings for key in row)
    columns = {key: [row.get(key, "default") for row in settings] for key in keys}
    columns = {key: values for key, values in columns.items() if len(set(values)) > 1}
    distinct_rows = set(zip(*columns.values(), strict=True))
    if len(distinct_rows) < len(variants):
        return {}
    # "lr" is heading enough for "optimizer.lr", unless two keys end alike.
    leaves = [key.rpartition(".")[2] for key in columns]
    names = leaves if len(set(leaves)) == len(leaves) else list(columns)
    return dict(zip(names, columns.values(), strict=True))


def _settings(variant: _Variant) -> dict[str, str]:
    """Return a row's overrides by key, and its data. An override that deletes a key counts as "off"."""
    settings = {key_of(override): override.partition("=")[2] or "off" for override in _overrides(variant)}
    return settings | {"trained on": _data_names(variant)}


def _variants(records: Sequence[RunRecord]) -> list[_Variant]:
    """Group the runs into sorted rows, whose overrides are rounded for display."""
    by_variant = defaultdict(list)
    # Finished runs come last, so that of two runs with one seed, the finished one's result is kept.
    for record in sorted(records, key=lambda record: record.status == "finished"):
        by_variant[record.variant].append(record)
    variants = [variant for runs in by_variant.values() for variant in _by_scoring(runs)]
    variants.sort(key=lambda variant: _natural_order(" ".join(_description(variant))))
    shortened = with_short_floats([variant.overrides for variant in variants])
    return [
        replace(variant, overrides=overrides) for variant, overrides in zip(variants, shortened, strict=True)
    ]


def _by_scoring(runs: list[RunRecord]) -> list[_Variant]:
    """Make a row for each way in which these runs were scored. Only like scores may be averaged."""
    unscored = {run.seed: Result(run.seed, run.status, error=run.error) for run in runs if not run.scores}
    variants: dict[str, _Variant] = {}
    for run in runs:
        for scored in run.scores:
            key = f"{scored.scoring} {scored.fingerprint}"
            variant = variants.setdefault(key, _Variant(scored.overrides, runs, dict(unscored)))
            variant.results[run.seed] = Result(run.seed, "finished", scored.score)
    if not variants:
        return [_Variant(runs[0].overrides, runs, unscored)]
    return list(variants.values())


def _names(variants: Sequence[_Variant]) -> list[str]:
    """Name each row by the overrides, and the data, that not all rows share."""
    described = [_description(variant) for variant in variants]
    shared = set(described[0]).intersection(*described) if len(variants) > 1 else set()
    names = [" ".join(word for word in words if word not in shared) or "defaults" for words in described]
    # Runs can also differ in what no override shows, such as their starting weights or their labels.
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} ({variant.records[0].variant}, row {number})"
        for number, (name, variant) in enumerate(zip(names, variants, strict=True), 1)
    ]


def _description(variant: _Variant) -> list[str]:
    return [*_overrides(variant), f"on {_data_names(variant)}"]


def _overrides(variant: _Variant) -> list[str]:
    """Return the row's overrides that affect its result."""
    return [override.lstrip("+") for override in variant.overrides if not is_incidental(override)]


def _data_names(variant: _Variant) -> str:
    return " + ".join(variant.records[0].data)


def _natural_order(text: str) -> list[str | float]:
    """Return a sort key that compares numbers by value, so that size=96 comes before size=128."""
    parts = _NUMBER.split(text)  # text and numbers alternate
    return [float(part) if at % 2 == 1 else part for at, part in enumerate(parts)]
