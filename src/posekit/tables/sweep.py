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
from posekit.training.naming import is_incidental
from posekit.training.records import RunRecord


@dataclass
class _Variant:
    overrides: list[str]
    records: list[RunRecord]
    """One for each seed, finished or not."""
    results: dict[int, Result] = field(default_factory=dict)


def sweep_report(title: str, records: Sequence[RunRecord]) -> Report:
    variants, seeds = _variants(records), sorted({record.seed for record in records})
    results = {
        name: [variant.results.get(seed, Result(seed, "missing")) for seed in seeds]
        for name, variant in zip(_names(variants), variants, strict=True)
    }
    scores = [score for own in results.values() for score in scores_of(own)]
    mixed = len({score.scored_on for score in scores}) > 1
    rows: list[Cells] = []
    factors = _factors(variants)
    for at, ((name, own), variant) in enumerate(zip(results.items(), variants, strict=True)):
        first = next(iter(scores_of(own)), None)
        cells = {"Row": name, **score_cells(own, TITLES[first.metric] if first else "")}
        cells |= {factor: values[at] for factor, values in factors.items()}
        if first and mixed:
            cells["Scored on"] = first.scored_on
        if parameters := variant.records[0].parameters:
            cells["Parameters (M)"] = Number((parameters / 1e6,), 2)
        if minutes := [record.minutes for record in variant.records if record.minutes is not None]:
            cells["Minutes"] = Number((sum(minutes) / len(minutes),))
        rows.append(cells)
    metrics = [TITLES[score.metric] for score in scores]
    if not mixed:
        mark_best(rows, [*metrics, *DETAILS])
    columns = ["Row", *factors, "Scored on", *metrics, *DETAILS, "Parameters (M)", "Minutes", RUNS]
    table = replace(assembled(title, columns, rows, run_notes(results)), factors=len(factors))
    return Report(table, next(iter(metrics), "Score"), label=title)


def _factors(variants: Sequence[_Variant]) -> dict[str, list[str]]:
    """Give each row's value of each setting that differs, if these settings tell all the rows apart."""
    settings = [
        {key_of(word): word.partition("=")[2] or "off" for word in _telling(variant)[:-1]}
        | {"trained on": " + ".join(variant.records[0].data)}
        for variant in variants
    ]
    keys = dict.fromkeys(key for own in settings for key in own)
    columns = {key: [own.get(key, "default") for own in settings] for key in keys}
    columns = {key: values for key, values in columns.items() if len(set(values)) > 1}
    if len(set(zip(*columns.values(), strict=True))) < len(variants):
        return {}
    leaves = [key.rpartition(".")[2] for key in columns]
    names = leaves if len(set(leaves)) == len(leaves) else list(columns)
    return dict(zip(names, columns.values(), strict=True))


def _variants(records: Sequence[RunRecord]) -> list[_Variant]:
    """Only runs of one identity, scored alike on the same labels, are averaged."""
    trainings = defaultdict(list)
    for record in sorted(records, key=lambda record: record.status == "finished"):
        trainings[record.variant].append(record)
    variants: list[_Variant] = []
    for own in trainings.values():
        unscored = {r.seed: Result(r.seed, r.status, error=r.error) for r in own if not r.scores}
        scorings: dict[str, _Variant] = {}
        for record in own:
            for scored in record.scores:
                key = f"{scored.scoring} {scored.fingerprint}"
                variant = scorings.setdefault(key, _Variant(scored.overrides, own, dict(unscored)))
                variant.results[record.seed] = Result(record.seed, "finished", scored.score)
        variants += scorings.values() or [_Variant(own[0].overrides, own, unscored)]
    return sorted(variants, key=lambda variant: _natural(" ".join(_telling(variant))))


def _names(variants: Sequence[_Variant]) -> list[str]:
    described = [_telling(variant) for variant in variants]
    shared = set(described[0]).intersection(*described) if len(variants) > 1 else set()
    names = [" ".join(word for word in words if word not in shared) or "defaults" for words in described]
    # Runs can also differ in what no override shows, such as their starting weights or their labels.
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} ({variant.records[0].variant}, row {number})"
        for number, (name, variant) in enumerate(zip(names, variants, strict=True), 1)
    ]


def _telling(variant: _Variant) -> list[str]:
    words = [word.lstrip("+") for word in variant.overrides if not is_incidental(word)]
    return [*words, f"on {' + '.join(variant.records[0].data)}"]


def _natural(text: str) -> list[str | float]:
    """So that size=96 comes before size=128."""
    return [float(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", text))]
