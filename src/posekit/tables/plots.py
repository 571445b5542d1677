"""The plots of tables and benchmarks. They need no display."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from posekit.tables.formats import one_line
from posekit.tables.table import Axis, Cell, Number, Table

OURS = "#1f77d0"  # blue
PUBLISHED = "#d9700f"  # orange
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def plot_ratios(title: str, ratios: Mapping[str, float], notes: Sequence[str], file: Path) -> None:
    """Plot speed-ups over a baseline as bars."""
    with _axes(title, notes, file, height=1.8 + 0.4 * len(ratios)) as axes:
        bars = axes.barh([textwrap.fill(name, 50) for name in ratios], list(ratios.values()), 0.6, color=OURS)
        axes.bar_label(bars, fmt="%.1fx", padding=3)
        axes.axvline(1, color=PUBLISHED, linestyle="--")
        axes.invert_yaxis()
        axes.set_xlabel("Times as fast as the baseline (dashed)")


def plot_accuracy_against_time(
    title: str,
    measured: Mapping[str, tuple[float, float]],
    published: Mapping[str, tuple[float, float]],
    notes: Sequence[str],
    file: Path,
) -> None:
    """Plot named points of milliseconds and AP. The AP of the `published` ones was not measured here."""
    with _axes(title, notes, file, height=4.2) as axes:
        for points, style, colour in ((measured, "o-", OURS), (published, "D", PUBLISHED)):
            axes.plot(*zip(*sorted(points.values()), strict=True), style, color=colour, markersize=8)
            for name, (ms, ap) in points.items():
                text = f"{name}\n{ap:.1f} AP, {ms:.3g} ms"
                offset = (8, -24) if points is measured else (-8, 8)
                side = "left" if points is measured else "right"
                axes.annotate(text, (ms, ap), offset, textcoords="offset points", ha=side, color=colour)
        axes.set(xlabel="Milliseconds from frame to poses (less is better)", ylabel="OKS AP")
        _logarithmic_x(axes)
        axes.margins(0.25)


def plot_scores(table: Table, score: str, published: str, file: Path) -> None:
    """Plot each row's mean, standard deviation and seeds, and the paper's figure where it has one.

    `score` and `published` name the columns.
    """
    with _axes(table.title, [], file, height=2 + 0.4 * len(table.rows)) as axes:
        pairs = zip(_column(table, score), _column(table, published), strict=True)
        for at, (ours, theirs) in enumerate(pairs):
            if isinstance(ours, Number):
                axes.errorbar(
                    ours.mean, at, xerr=ours.spread, fmt="o", color=OURS, capsize=4, label="this run"
                )
                axes.plot(ours.values, [at] * len(ours.values), ".", color=OURS, alpha=0.4)
            else:
                axes.annotate("no result", (0.01, at), xycoords=("axes fraction", "data"), va="center")
            if isinstance(theirs, Number):
                axes.plot(theirs.mean, at, "D", color=PUBLISHED, markerfacecolor="none", label="the paper")
        axes.set_yticks(range(len(table.rows)), [textwrap.fill(one_line(row[0]), 40) for row in table.rows])
        axes.set(ylim=(len(table.rows) - 0.5, -0.5), xlabel=score)
        _legend(axes)


def plot_curve(table: Table, axis: Axis, score: str, published: str, file: Path) -> None:
    """Plot the columns `score` and `published` as curves over the axis."""
    with _axes(table.title, [], file, height=5) as axes:
        for column, style, colour, label in (
            (score, "o-", OURS, "this run"),
            (published, "D--", PUBLISHED, "the paper"),
        ):
            cells = zip(axis.values, _column(table, column), strict=True)
            points = [(x, cell.mean, cell.spread or 0) for x, cell in cells if isinstance(cell, Number)]
            if points:
                x, y, spread = zip(*points, strict=True)
                axes.errorbar(x, y, spread, fmt=style, color=colour, capsize=4, label=label)
        axes.set(xticks=axis.values, xlabel=axis.label, ylabel=score)
        _legend(axes)


def plot_against_speed(table: Table, ours: tuple[str, str], published: tuple[str, str], file: Path) -> None:
    """Plot score against speed. `ours` and `published` each name a column of speeds and one of scores."""
    with _axes(table.title, [], file, height=5) as axes:
        for (speed_column, score_column), colour, label in (
            (ours, OURS, "this run"),
            (published, PUBLISHED, "the paper, on its GPU"),
        ):
            speeds = _column(table, speed_column)
            scores = _column(table, score_column)
            for row, speed, score in zip(table.rows, speeds, scores, strict=True):
                if isinstance(speed, Number) and isinstance(score, Number):
                    point = (speed.mean, score.mean)
                    axes.errorbar(*point, yerr=score.spread, fmt="o", color=colour, capsize=4, label=label)
                    axes.annotate(one_line(row[0]), point, (5, 5), textcoords="offset points", fontsize=8)
        axes.set(xlabel="Frames a second", ylabel=ours[1])
        _logarithmic_x(axes)
        axes.margins(0.15)
        _legend(axes)


@contextmanager
def _axes(title: str, notes: Sequence[str], file: Path, height: float) -> Iterator[Axes]:
    """Yield the axes of a new figure, and save it to `file` after the block."""
    with rc_context(_STYLE):
        figure = Figure((9, height), dpi=130, layout="constrained")
        figure.suptitle(textwrap.fill(one_line(title), 100), fontsize=11)
        if notes:
            figure.supxlabel(textwrap.fill(one_line(" ".join(notes)), 140), fontsize=8)
        yield figure.subplots()
        figure.savefig(file)


def _column(table: Table, name: str) -> list[Cell]:
    """Return a column's cells, which are all empty if the table has no such column."""
    return [row[table.header.index(name)] if name in table.header else "" for row in table.rows]


def _logarithmic_x(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())


def _legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))  # every point repeats its label
    if unique:
        axes.legend(unique.values(), unique.keys(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
