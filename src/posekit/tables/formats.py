"""A table as Markdown, LaTeX or CSV. Whatever its text holds stays text."""

import re
from collections.abc import Iterable

from posekit.prediction.result_files import csv_cell
from posekit.tables.table import Cell, Number, Table

# An underscore inside a word, as in most names here, means nothing to Markdown.
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_MARKS = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: "{" + mark + "}" for mark in "[]*"}  # after a row's end, these would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def markdown(table: Table) -> str:
    table = table.for_readers()

    def text(cell: Cell) -> str:
        escaped = _MARKDOWN_MARKS.sub(r"\\\g<0>", one_line(cell))
        return f"**{escaped}**" if _is_best(cell) else escaped

    def line(cells: Iterable[str]) -> str:
        sides = zip(cells, widths, table.numeric, strict=True)
        return f"| {' | '.join(cell.rjust(n) if right else cell.ljust(n) for cell, n, right in sides)} |"

    header, rows = list(map(text, table.header)), [list(map(text, row)) for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - right) + ":" * right for width, right in zip(widths, table.numeric, strict=True)]
    blocks = [
        f"**{text(table.title)}**",
        "\n".join(map(line, (header, rule, *rows))) if rows else "",
        "\n".join(f"- {text(note)}" for note in table.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(table: Table, label: str = "results") -> str:
    table = table.for_readers()

    def text(cell: Cell) -> str:
        escaped = one_line(cell).translate(_LATEX_MARKS)
        return rf"\textbf{{{escaped}}}" if _is_best(cell) else escaped

    def line(cells: Iterable[Cell]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{text(table.title)}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', label).strip('-')}}}",
        rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in table.numeric)}}}",
        *(r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        r"\end{tabular}",
        rf"\par\smallskip{{\footnotesize {text(' '.join(table.notes))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def csv(table: Table) -> str:
    header, rows = flat(table)
    lines = [",".join(map(csv_cell, header)), *(",".join(map(_csv_field, row)) for row in rows)]
    return "\n".join(lines) + "\n"


def flat(table: Table) -> tuple[list[str], list[list[str | float | None]]]:
    """For programs: unrounded means, each spread in a column of its own, and the title in every row."""
    columns: list[tuple[str, list[str | float | None]]] = []
    for at, (name, numeric) in enumerate(zip(table.header, table.numeric, strict=True)):
        cells = [row[at] for row in table.rows]
        columns.append((name, [c.mean if isinstance(c, Number) else None if numeric else c for c in cells]))
        spreads: list[str | float | None] = [c.spread if isinstance(c, Number) else None for c in cells]
        if any(spread is not None for spread in spreads):
            columns.append((f"{name} sd", spreads))
    columns.append(("Table", [table.title] * len(table.rows)))
    return [name for name, _ in columns], [list(row) for row in zip(*(c for _, c in columns), strict=True)]


def one_line(cell: Cell) -> str:
    """Without line breaks, and without control characters, which a terminal would obey."""
    return "".join(mark if mark.isprintable() else " " for mark in str(cell)).strip()


def _is_best(cell: Cell) -> bool:
    return isinstance(cell, Number) and cell.is_best


def _csv_field(value: str | float | None) -> str:
    return csv_cell(value) if isinstance(value, str) else "" if value is None else f"{value:.10g}"
