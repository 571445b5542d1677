"""The manual against the product: its links, its commands and its API reference."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import posekit
from posekit.cli.main import app
from posekit.datasets.figures import write_figures
from posekit.media.photos import read_photo
from posekit.media.video_writer import VideoWriter
from posekit.training.sweep import sweep_jobs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(page):
    """Give the words of each `posekit` command in the page's shell blocks, with its variables filled in."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S):
        for name, value in re.findall(r'^(\w+)="(.*)"$', block, re.M):
            block = block.replace(f"${name}", value)
        for line in re.findall(r"(?:^ *|&& )posekit (.*)", block, re.M):
            yield shlex.split(line, comments=True)


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@each_page
def test_every_command_has_the_options_that_it_is_given(page):
    known = typer.main.get_command(app).commands
    for name, *words in commands(page):
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options, [name, *words]


@each_page
def test_every_training_command_composes(page):
    for name, *words in commands(page):
        if name == "train" and "--config-dir" not in words:
            overrides = [word for word in words if "=" in word and "interval(" not in word]
            assert sweep_jobs([word for word in overrides if not word.startswith("hydra")]), words


def test_every_make_target_exists():
    makefiles = "".join(file.read_text() for file in [ROOT / "Makefile", *ROOT.glob("experiments/**/*.mk")])
    named = re.findall(r"(?:^|`)make ([a-z][\w-]*)", "".join(page.read_text("utf-8") for page in PAGES), re.M)
    assert named and set(named) <= set(re.findall(r"^([\w-]+):", makefiles, re.M))


@pytest.mark.parametrize("name", posekit.__all__)
def test_the_api_reference_has_every_public_name_with_its_arguments(name):
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert re.search(rf"`(posekit\.)?{name}\b", reference)
    public = getattr(posekit, name)
    if inspect.isfunction(public) or name == "Tracker":
        (listed,) = re.findall(rf"^### `{name}\((.*)\)`", reference, re.M)
        assert listed.replace("*", "").split(", ") == list(inspect.signature(public).parameters)


def test_the_guide_runs_from_start_to_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_figures(tmp_path / "my-export", train=12, val=4)
    video = VideoWriter(tmp_path / "clip.mp4", None)
    for number, photo in enumerate(sorted((tmp_path / "my-export/val").iterdir())):
        video.write(read_photo(photo), number / 10)
    video.close(complete=True)

    for words in commands(ROOT / "docs/guide.md"):
        if words[0] == "train":
            words = [word for word in words if not word.startswith("minutes=")]
            words += ["steps=2", "batch_size=2", "logger=csv", "trainer.validations=1"]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0, words
    written = ["runs/mine/eval/report.html", "predictions/clip_poses.csv", "draft/annotations.xml"]
    assert all((tmp_path / name).stat().st_size for name in written)
