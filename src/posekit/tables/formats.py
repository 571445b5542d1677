"""Writing a table as Markdown, LaTeX or CSV. Its text is escaped, so it is never read as markup."""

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
        padded = [
            cell.rjust(width) if is_numeric else cell.ljust(width)
            for cell, width, is_numeric in zip(cells, widths, table.numeric, strict=True)
        ]
        return f"| {' | '.join(padded)} |"

    header = [text(name) for name in table.header]
    rows = [[text(cell) for cell in row] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    # A colon at the end of its rule aligns a column to the right.
    rule = [
        ":".rjust(width, "-") if is_numeric else "-" * width
        for width, is_numeric in zip(widths, table.numeric, strict=True)
    ]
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

    safe_label = re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")
    alignments = "".join("r" if is_numeric else "l" for is_numeric in table.numeric)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{text(table.title)}}}",
        rf"\label{{tab:{safe_label}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip{{\footnotesize {text(' '.join(table.notes))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def csv(table: Table) -> str:
    header, rows = flat(table)
    lines = [",".join(map(csv_cell, header))]
    lines += [",".join(map(_csv_field, row)) for row in rows]
    return "\n".join(lines) + "\n"


def flat(table: Table) -> tuple[list[str], list[list[str | float | None]]]:
    """Return the header and rows as plain values, for programs to read.

    Means are unrounded, each standard deviation has a column of its own, and every row has the title.
    """
    columns: list[tuple[str, list[str | float | None]]] = []
    for at, (name, is_numeric) in enumerate(zip(table.header, table.numeric, strict=True)):
        cells = [row[at] for row in table.rows]
        columns.append((name, [_plain_value(cell, is_numeric) for cell in cells]))
        spreads: list[str | float | None] = [
            cell.spread if isinstance(cell, Number) else None for cell in cells
        ]
        if any(spread is not None for spread in spreads):
            columns.append((f"{name} sd", spreads))
    columns.append(("Table", [table.title] * len(table.rows)))
    header = [name for name, _ in columns]
    rows = [[values[at] for _, values in columns] for at in range(len(table.rows))]
    return header, rows


def _plain_value(cell: Cell, in_numeric_column: bool) -> str | float | None:
    if isinstance(cell, Number):
        return cell.mean
    return None if in_numeric_column else cell


def one_line(cell: Cell) -> str:
    """Return a cell's text without line breaks or other control characters, which a terminal would obey."""
    return "".join(mark if mark.isprintable() else " " for mark in str(cell)).strip()


def _is_best(cell: Cell) -> bool:
    return isinstance(cell, Number) and cell.is_best


def _csv_field(value: str | float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return csv_cell(value)
    return f"{value:.10g}"
