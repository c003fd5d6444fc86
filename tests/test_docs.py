import re
import shlex
import shutil

import pytest
import typer
from refresh import MARKED, PAGES, ROOT, refresh_page

from harflow.cli import app

MANUAL = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "results/README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_figures_in_the_docs_are_the_references(page):
    text = page.read_text("utf-8")
    assert MARKED.search(text)
    assert refresh_page(text) == text, "run: python docs/refresh.py"


def test_links_lead_somewhere():
    for page in MANUAL:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_commands_in_the_docs_exist_with_their_options():
    text = "".join(page.read_text("utf-8") for page in MANUAL)
    commands = typer.main.get_command(app).commands
    typed = re.findall(r"^harflow .*", "".join(re.findall(r"```sh\n(.*?)```", text, re.S)), re.M)
    assert len(typed) > 15
    for line in typed:
        _, name, *words = shlex.split(line.partition(">")[0], comments=True)
        commands[name].make_context(name, words)
    scripts = re.findall(r"\b(?:benchmarks|scripts|tests)/\w+\.(?:py|sh)", text)
    assert [script for script in scripts if not (ROOT / script).exists()] == []
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text("utf-8"), re.M)
    assert set(re.findall(r"(?:^|`)make (\w+)", text, re.M)) <= set(targets)


def test_the_reference_is_small_and_shows_no_frames():
    files = [path for path in ROOT.glob("results/reference/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 3e6
    images = {path.stem.partition("_")[0] for path in files if path.suffix == ".png"}
    assert images == {"accuracy", "confusion", "islam", "timelines"}


def test_the_python_example_runs(recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(recordings, "recordings")
    shutil.copy(recordings / "synthetic_s1_bow_1.csv", "new.csv")
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
    names = {}
    exec("".join(code), names)
    assert list(names["labels"]) == ["bow"]
    assert names["scores"].mean() == pytest.approx(names["result"].accuracy, abs=1e-5)
