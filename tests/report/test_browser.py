"""The report in headless Chromium, on a phone's screen and on a desktop's."""

import base64
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest
from toy_results import (
    CAD120,
    Nearest,
    make_edge_case_result,
    make_edge_case_timeline,
    make_limb_clips,
    make_scored_result,
)

import harflow
from harflow.report import explanations, methods, text
from harflow.report.figures import draw_page_figures
from harflow.report.page import render_page
from harflow.report.previews import build_preview

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium: apt-get install chromium")
SCREENS = {"phone": (360, 640), "tablet": (768, 1024), "desktop": (1280, 720)}
OPTIONS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
--disable-background-networking --disable-component-update --allow-file-access-from-files
--hide-scrollbars"""


@pytest.fixture(scope="module")
def explained():
    result = harflow.evaluate(Nearest(), make_limb_clips("right arm", subjects=5), explain="quick")
    curve = {"subjects": [2, 4, 9, 19], "scores": [0.6, 0.7, 0.8, 0.9], "half": 9}
    curve = result.details["learning_curve"] | curve
    return replace(
        result, dataset="recordings/", details=result.details | {"learning_curve": curve}
    )


def render_study_page(explained, directory):
    """Render a user's data first, then special labels, a timeline and a benchmark."""
    previews = {
        clip.id: build_preview(clip, "skeleton")
        for clip in make_limb_clips("right arm", subjects=5)
    }
    draw_page_figures(make_edge_case_timeline(), directory)
    figures = {f"long//{path.stem}": path for path in directory.glob("*.png")}
    tested, msr = dict.fromkeys(map(str, (1, 4, 6, 7, 8, 9, 10)), 4), {"dataset": "msr-action3d"}
    close = [
        make_scored_result(tested, 4, protocol="half", **msr),
        make_scored_result(tested | {"1": 3}, 4, protocol="half", model="svm-positions", **msr),
    ]
    results = [explained, make_edge_case_result(), make_edge_case_timeline(), *close]
    reference = {"msr-action3d": {"kernel": {"half": close[0].metrics}}}
    return render_page(results, {"recordings/": previews}, figures, [CAD120], reference)


@pytest.fixture(scope="module")
def measured(explained, once):
    def measure_layouts(directory):
        directory.mkdir()
        (directory / "report.html").write_text(render_study_page(explained, directory), "utf-8")
        frames = (
            f'<iframe width={w} height={h} src="report.html"></iframe>' for w, h in SCREENS.values()
        )
        script = (Path(__file__).parents[1] / "support/browser.js").read_text()
        (directory / "screens.html").write_text(f"<script>{script}</script>{''.join(frames)}")
        command = [BROWSER, *OPTIONS.split(), f"--user-data-dir={directory}/user"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        process = subprocess.run(
            [*command, directory / "screens.html"], capture_output=True, timeout=120
        )
        title = re.search(rb"<title>(.*)</title>", process.stdout)
        assert title, process.stderr
        (directory / "layouts.json").write_text(unquote(title[1]), "utf-8")

    measurements = json.loads(
        (once("browser", measure_layouts) / "layouts.json").read_text("utf-8")
    )
    return dict(zip(SCREENS, measurements, strict=True))


@pytest.fixture(params=SCREENS)
def layout(measured, request):
    measurements = measured[request.param]
    return measurements | {
        key: " ".join(measurements[key].split()) for key in ("text", "initialText")
    }


def test_the_first_screen_has_an_image_per_class_and_the_answers(layout):
    assert (layout["opening"], layout["answersInView"]) == (3, True)
    assert "Islam et al. (2018)" not in layout["text"]
    assert (
        "Answers recordings. Nearest reaches" in layout["text"]
        and "recordings/" not in layout["text"]
    )


def test_no_content_is_clipped_hidden_or_too_small(layout):
    assert layout["fits"]
    assert (layout["cutWithoutHint"], layout["hiddenCells"]) == (0, [])
    assert layout["smallestText"] >= 12 and layout["narrowestChart"] > 150


def test_the_page_is_self_contained(layout):
    assert (layout["images"], layout["requests"], layout["deadLinks"]) == ([True], 0, 0)


def test_a_scrolled_matrix_keeps_its_row_names_and_says_which_axis_is_true(layout):
    assert layout["rowNamesInView"] == 1 + 30
    assert layout["corner"].split() == ["Predicted", "→", "True", "↓"]


def test_mistakes_are_counted_listed_on_click_and_downloadable(layout):
    wrong = make_edge_case_result().predictions["clip"][30:]
    assert "30 mistakes: the 4 that" in layout["initialText"]
    assert sum(clip in layout["initialText"] for clip in wrong) == 4
    assert all(clip in layout["text"] for clip in wrong)
    saved = layout["downloads"]["mistakes_<u>_kernel_loso.csv"].partition("base64,")[2]
    assert len(base64.b64decode(saved).splitlines()) == 1 + 30


def test_the_learning_curve_rises_and_no_label_hides_another(layout):
    assert layout["curveHeights"] == sorted(set(layout["curveHeights"]))
    assert layout["curveLabels"][:8] == ["60.0", "2", "70.0", "4", "80.0", "9", "90.0", "19"]


def test_the_part_that_matters_has_the_longest_bar(layout, explained):
    assert max(layout["parts"], key=layout["parts"].get) == "right arm"
    assert layout["parts"]["right arm"] > 100 and layout["parts"]["left leg"] == 0
    assert explanations.summarize_body_parts(explained) in layout["initialText"]


def test_the_page_says_what_a_reader_needs_next(layout, explained):
    phrases = [
        methods.format_methods(explained),
        "Put them in data/raw/cad120/",
        "cannot tell it from svm-positions",
        "half never tests subjects 2, 3 and 5",
        text.MODELS["svm-positions"],
        "results/figures/ has every figure as PDF",
        "Most often confused",
        "Reference (the results that come with harflow). The one result that has a reference",
        "A match says that this run repeats them; it says nothing of the papers.",
    ]
    assert [phrase for phrase in phrases if phrase not in layout["initialText"]] == []


def test_no_table_has_an_empty_column_or_minus_zero(layout):
    assert layout["emptyColumns"] == 0 and "-0.0" not in layout["text"]
