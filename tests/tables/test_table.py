import csv
import io
import itertools
import random
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import timm
from markdown_it import MarkdownIt

from posekit.lightning.options import Schedule
from posekit.sampling.augmentation import Augmentation
from posekit.tables import formats as table_formats
from posekit.tables.definition import multiruns, read_definition, table_names
from posekit.tables.plots import plot_scores
from posekit.tables.scores import assembled, mark_best
from posekit.tables.sweep import sweep_report
from posekit.tables.table import Number, Table
from posekit.training.config import compose_config
from posekit.training.schema import checked
from posekit.training.sweep import sweep_jobs

MARKS = [*"|\\`*_[]()<>&~$#%{}^,;\"'=+-@ aé1", "<b>", "&amp;", "![x](y)"]


def test_any_text_comes_back_from_markdown_as_text():
    rng, parser = random.Random(0), MarkdownIt().enable(["table", "strikethrough"])
    for _ in range(300):
        text = "".join(rng.choices(MARKS, k=rng.randint(1, 8))).strip() or "a"
        tokens = parser.parse(table_formats.markdown(Table("t", ["Row", "AP"], [[text, Number((1.0,))]])))
        cells = [after.children for before, after in itertools.pairwise(tokens) if before.type == "td_open"]
        assert [[(child.type, child.content) for child in cell] for cell in cells] == [
            [("text", text)],
            [("text", "1.0")],
        ]


def test_text_is_no_formula_command_or_mathematics(tmp_path):
    table = Table("$\\oops$ 5%", ["Row", "AP"], [["=1+1", Number((1.0, 3.0))], ["[a]\\input{b}\n&", ""]])
    assert list(csv.reader(io.StringIO(table_formats.csv(table))))[:2] == [
        ["Row", "AP", "AP sd", "Table"],
        ["'=1+1", "2", "1.414213562", table.title],
    ]
    latex = table_formats.latex(table)
    assert r"{[}a{]}\textbackslash{}input\{b\} \& &  \\" in latex
    assert r"=1+1 & 2.0 $\pm$ 1.4 \\" in latex and r"\caption{\$\textbackslash{}oops\$ 5\%}" in latex
    plot_scores(table, "AP", "", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size


@pytest.mark.parametrize("name", table_names())
def test_the_multiruns_give_exactly_the_rows(name):
    rows = read_definition(name).rows
    jobs = [job for sweep in multiruns(rows) for job in sweep_jobs(["model=mpn", *sweep])]
    assert [job[1:] for job in jobs] == [[f"{key}={value}" for key, value in row.set.items()] for row in rows]
    assert all(timm.models.get_pretrained_cfg(row.set["backbone"]) for row in rows if "backbone" in row.set)


@pytest.mark.parametrize("name", ["ppn-table1", "ppn-table5", "mpn-table3", "mpn-table4"])
@pytest.mark.parametrize("scale", ["paper", "small"])
def test_each_recipe_is_a_valid_config(name, scale):
    definition = read_definition(name)
    config = checked(
        compose_config([*definition.recipe.overrides(scale), *next(multiruns(definition.rows[:1]))])
    )
    assert config.model.name == name[:3]


def test_the_published_ap_adds_up():
    """A check on the copying: mAP is the mean of the seven parts, to the paper's rounding."""
    for name in ("ppn-table3-4", "ppn-table5"):
        for row in read_definition(name).rows:
            for figures in row.paper.values():
                assert sum(figures[:7]) / 7 == pytest.approx(figures[-1], abs=0.11), row.name


def test_the_best_are_bold_as_printed():
    rows = [{"Row": "a", "AP": Number((v,)), "AR": Number((1.0,))} for v in (70.04, 69.9, 69.96)]
    mark_best(rows, ["AP", "AR"])
    table = assembled("t", ["Row", "AP", "AR"], rows, [])
    assert table_formats.markdown(table).count("**70.0**") == 2
    assert table_formats.latex(table).count(r"\textbf") == 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    rows = [[mark, Number((1.0, 2.0), is_best=True)] for mark in MARKS]
    table = table_formats.latex(Table("".join(MARKS), ["Row", "AP"], rows, MARKS), "runs/my_sweep 5%")
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}See \ref{tab:runs-my-sweep-5}."
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table}\\end{{document}}", "utf-8")
    for _ in range(2):
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    assert b"undefined" not in (tmp_path / "paper.log").read_bytes()


@pytest.mark.parametrize("experiment", ["ppn_mpii", "ppn_mpii_single"])
def test_ppns_rate_follows_equation_17(experiment):
    config = checked(compose_config([f"experiment={experiment}"]))
    schedule = Schedule(config.schedule.warmup, config.schedule.decay, final=config.schedule.final)
    for step in (0, 1000, 100_000, config.schedule.steps):
        rate = config.optimizer.lr * schedule.factor(step / config.schedule.steps)
        assert rate == pytest.approx(0.007 * (1 - step / 260_000))


def test_ppns_zoom_centres_on_its_test_scale():
    options, rng = checked(compose_config(["experiment=ppn_mpii"])).augment, random.Random(0)
    augmentation = Augmentation(tuple(options.zoom), options.zoom_draw)
    assert sorted(augmentation.draw_zoom(rng) for _ in range(10_001))[5000] == pytest.approx(1.43, abs=0.04)


@pytest.mark.parametrize(
    ("drawn", "shown"),
    [
        (["0.012345678901234567", "5.123456789012345e-05"], ["5.123e-05", "0.01235"]),
        (["0.012345678901234567", "0.012348765432109876"], ["0.012346", "0.012349"]),
    ],
)
def test_a_studys_floats_are_short_distinct_and_in_order(drawn, shown):
    unfinished = {"seed": 0, "status": "unfinished", "error": None, "scores": [], "data": ["photos"]}
    records = [
        SimpleNamespace(
            variant=rate, overrides=[f"optimizer.lr={rate}"], parameters=None, minutes=None, **unfinished
        )
        for rate in drawn
    ]
    rows = sweep_report("study", records).table.rows
    assert [row[:2] for row in rows] == [[f"optimizer.lr={rate}", rate] for rate in shown]
