import csv
import shutil
from datetime import datetime, timedelta

import pytest

from segcert.report.overlay_picture import draw_overlay
from segcert.report.page import write_report
from segcert.result import Result
from segcert.study.review_table import read_reviews
from segcert.tasks.body.tissues import TISSUE_NAMES
from tests.report.helpers import disc_prediction, maps_of, painted

HOSTILE = '=<img src=x onerror="window.ran=1"> #1 50%'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-pings", "--no-proxy-server"]


def result(case, confidence, *, area=150.0, flags=(), **fields):
    return Result(
        command="infer",
        case=case,
        status="review" if flags else "ok",
        flags=[{"code": code, "message": message} for code, message in flags],
        result_id=f"id{confidence or 1}",
        confidence=confidence,
        level={"z_mm": 219.0, "method": "finder", "runner_up_z_mm": 186.0},
        class_names=TISSUE_NAMES,
        tissues={"muscle": {"label": 1, "area_cm2": area, "area_low_cm2": area - 5, "area_high_cm2": area + 5}},
        **fields,
    )


def study():
    return [
        result("good", 0.99, area=100, patient={"patient_id": "</script><b>7</b>"}),
        result("shaky", 0.9, area=200),
        result(
            HOSTILE,
            0.95,
            flags=[("metal", "<script>window.ran=1</script>")],
            files={"review.webp": {"bytes": 1, "crc32": 0}},
        ),
        Result(case="broken", command="infer", status="failed", error="No CT."),
        result("fixed", None, corrected=True, review={"decision": "accepted", "note": "redrawn"}),
    ]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, tmp_path):
    """The study's page. It must raise no error, run none of the study's text, and load nothing but files."""
    draw_overlay(maps_of(disc_prediction()), tmp_path / HOSTILE / "overlay.png", layers=True)
    with browser.new_context(offline=True, viewport={"width": 1400, "height": 900}) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or problems.append(request.url))
        page.goto(write_report(tmp_path, study()).as_uri())
        yield page
        assert page.evaluate("window.ran") is None
    assert not problems


def listed(page):
    return page.locator("#rows .row > :first-child").all_text_contents()


def export(page, path):
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_least_trustworthy_come_first_and_keys_step_through_them(page):
    assert listed(page) == ["broken", HOSTILE, "shaky", "good", "fixed"]
    assert "No CT." in page.inner_text("#flags")
    assert "not a medical device" in page.inner_text("footer")
    page.keyboard.press("ArrowRight")
    assert "<script>window.ran=1</script>" in page.inner_text("#flags")
    page.keyboard.type("jjjjk")
    assert page.inner_text("#name") == "good"
    assert page.locator("#numbers td").all_text_contents() == ["Muscle", "100.0", "95.0 to 105.0"]
    assert "</script><b>7</b>" in page.inner_text("#facts")


def test_sorting_and_filtering(page):
    page.click("#columns >> text=Muscle")
    assert listed(page) == ["good", HOSTILE, "fixed", "shaky", "broken"]
    page.click("#columns >> text=Muscle")
    assert listed(page) == ["shaky", "fixed", HOSTILE, "good", "broken"]
    page.select_option("#status-filter", "ok")
    page.select_option("#mark-filter", "unmarked")
    assert listed(page) == ["shaky", "good"]
    page.fill("#search", "GOO")
    assert listed(page) == ["good"]
    page.select_option("#flag-filter", "metal")
    page.keyboard.type("arjc")
    assert page.is_visible("#nothing")
    assert page.inner_text("#progress") == "1 accepted, 0 rejected, 4 unmarked"


def test_borders_can_be_switched_off(page, tmp_path):
    page.keyboard.press("j")
    page.wait_for_function("() => document.getElementById('slice').width < 600")
    page.locator("#stage").screenshot(path=tmp_path / "on.png")
    page.keyboard.press("b")
    page.locator("#stage").screenshot(path=tmp_path / "off.png")
    assert painted(tmp_path / "on.png", "#ffb000").sum() > 1000
    assert not painted(tmp_path / "off.png", "#ffb000").any()


def test_marks_survive_a_reload_and_export(page, tmp_path):
    for typed, finish in (("z-417,5", "Enter"), ('jrn-a "rare", é', "Escape"), ("ja", "Escape")):
        page.keyboard.type(typed)
        page.keyboard.press(finish)
    page.fill("#z", "L3")
    assert page.is_visible("#z-problem")
    page.reload()
    assert page.inner_text("#name") == "good"
    assert [row[:5] for row in export(page, tmp_path / "review.csv")] == [
        ["case", "decision", "note", "corrected_z_mm", "result_id"],
        ["broken", "", "", "-417.5", ""],
        [f"'{HOSTILE}", "rejected", '\'-a "rare", é', "", "id0.95"],
        ["shaky", "accepted", "", "", "id0.9"],
        ["fixed", "accepted", "redrawn", "", "id1"],
    ]


def test_a_withdrawn_mark_and_a_chosen_vertebra_reach_infer(page, tmp_path):
    page.keyboard.type("j")
    page.select_option("#other-z", label="Runner-up: 186")
    page.keyboard.type("n=1+1;=2")
    page.click("#rows >> text=fixed")
    page.click("#unmark")
    page.fill("#note", "")
    export(page, tmp_path / "review.csv")
    marks = read_reviews(tmp_path / "review.csv", tmp_path, {one.case: one.case for one in study()}, pytest.fail)
    assert {name: tuple(one.said.values()) for name, one in marks.items()} == {
        HOSTILE: (None, "=1+1;=2", 186),
        "fixed": (None, "", None),
    }


def test_a_mark_does_not_pass_to_a_new_result_or_another_study(page, tmp_path):
    page.keyboard.type("aaa")
    page.goto(write_report(tmp_path / "again", [*study()[2:4], result("shaky", 0.91)]).as_uri())
    assert page.locator("#rows .row > :last-child").all_text_contents() == ["", "accepted", ""]


def test_an_own_mark_never_hides_a_newer_one_from_another_reader(page, tmp_path):
    page.keyboard.type("jja")
    *_, mine = export(page, tmp_path / "mine.csv")[1]
    later = (datetime.fromisoformat(mine.replace("Z", "+00:00")) + timedelta(hours=1)).isoformat()
    theirs = {"decision": "rejected", "note": "bowel", "marked_at": later}
    page.goto(write_report(tmp_path, [result("shaky", 0.9, review=theirs)]).as_uri())
    assert page.input_value("#note") == "bowel"
    assert export(page, tmp_path / "again.csv")[1][1] == "rejected"
    page.click("#accept")
    export(page, tmp_path / "last.csv")
    last = read_reviews(tmp_path / "last.csv", tmp_path, {"shaky": "shaky"}, pytest.fail)["shaky"]
    assert last.said["decision"] == "accepted" and last.marked_at > datetime.fromisoformat(later)


def test_a_point_in_the_cohort_plot_opens_its_case(page):
    page.keyboard.press("c")
    assert page.locator("#histograms canvas").count() == 2
    page.select_option("#scatter-y", "muscle.area_cm2")
    page.click("#scatter", position={"x": 566, "y": 20})
    assert page.is_visible("#name")
    assert page.inner_text("#name") == "shaky"


@pytest.mark.parametrize("results", [[], study()[3:4]])
def test_a_study_without_numbers(page, tmp_path, results):
    page.goto(write_report(tmp_path, results).as_uri())
    page.keyboard.type("jbc")
    assert listed(page) == [one.case for one in results]


def test_5000_cases_keep_the_page_small(page, tmp_path):
    page.goto(write_report(tmp_path, (result(f"case{n}", 1 - n / 1e4) for n in range(5000))).as_uri())
    assert page.inner_text("#name") == "case4999"
    page.keyboard.press("End")
    assert listed(page)[-1] == page.inner_text("#name") == "case0"
    assert page.evaluate("document.querySelectorAll('*').length") < 600
