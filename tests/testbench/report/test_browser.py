"""The pages in Chromium. `opened` fails on any error in the console, and on any request."""

import re
from pathlib import Path

import pytest

from benchmarks.browser import CHROMIUM, chromium, opened
from mrclab.report.analysis.stored import read_run
from mrclab.report.html.of_comparison import comparison_page
from mrclab.report.html.of_run import run_page
from mrclab.results.recording import Activity
from mrclab.studies.sweep.page import sweep_page
from tests.testbench.report.cases import HOSTILE, ran, stats
from tests.testbench.report.pages import with_spans
from tests.testbench.studies.sweep.test_table import table_of, took

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs a browser: chromium is not on PATH")
MARKUP = '</script><b>%{x}</b><a href="//x">&lt;$x$</a>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def written(page, directory):
    page.write(directory / "report.html")
    return directory / "report.html"


def flaws(page):
    return page.evaluate(Path(__file__).with_name("inspect.js").read_text())


def ranges(page):
    """Those that the time charts have drawn."""
    script = "[...page.charts].filter(([, it]) => it.timed).map(([it]) => it._fullLayout.xaxis.range)"
    return [tuple(each) for each in page.evaluate(script)]


def pointer_at(page, label, across, down=0.5):
    area = page.locator(f'[aria-label^="{label}"] .nsewdrag').first
    area.evaluate("it => it.scrollIntoView({block: 'center'})")
    box = area.bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"], steps=3)


def hover_box(page, *place):
    pointer_at(page, *place)
    return " ".join(page.wait_for_selector(".hoverlayer > g", state="attached").text_content().split())


def followed(page, name):
    page.wait_for_function(
        "name => document.querySelector('#followed h2')?.innerText.includes(name)", arg=name
    )
    page.evaluate("page.drawn")
    return page.inner_text("#followed")


def marked_links(page):
    script = "[...page.charts.keys()].flatMap(it => it.data.find(each => each.meta === 'followed')?.x ?? [])"
    return page.evaluate(script).count(None)


def test_time_charts_zoom_together_and_any_flow_is_followed(browser):
    with opened(browser, ran("cut")[0] / "report.html") as page:
        assert page.inner_text("h1").startswith("OK: 2 flows") and flaws(page) == []
        ((since, until),) = set(opening := ranges(page))
        assert len(opening) >= 6
        assert re.fullmatch(r"[\d.]+ µs9\d\.\d+", hover_box(page, "Goodput", 0.1))

        pointer_at(page, "Goodput", 0.25)
        page.mouse.down()
        pointer_at(page, "Goodput", 0.5)
        page.mouse.up()
        page.wait_for_function("since => page.range[0] > since && !page.moving", arg=since)
        (zoomed,) = set(ranges(page))
        assert zoomed == pytest.approx((until / 4, until / 2), rel=0.02)
        page.locator('[aria-label^="Round trip"] .nsewdrag').dblclick(force=True)
        page.wait_for_function("since => page.range[0] === since && !page.moving", arg=since)
        assert ranges(page) == opening

        page.locator("summary button").first.click()
        text, found = followed(page, HOSTILE), stats("cut", "--flow", HOSTILE)
        assert found["packets"][0]["simulator"]["filter"] in text and flaws(page) == []
        rows = [
            each.split("\t") for each in page.locator("#followed table").last.locator("tr").all_inner_texts()
        ]
        assert {(int(row[0]), int(row[1])): (int(row[3]), int(row[-1])) for row in rows[1:]} == {
            (each["plane"], each["path"]): (each["sent"], each["lost"]) for each in found["paths"]
        }
        assert marked_links(page) == 2 * 2 + 2 * sum(each["sent"] > 0 for each in found["paths"])

        page.click("#search")
        page.wait_for_selector("#matches button")
        assert page.locator("#matches b").all_inner_texts()[0] == HOSTILE
        page.fill("#search", "h1 h0")
        page.press("#search", "Enter")
        assert "posted at 150" in followed(page, "calm")
        ((since, until),) = set(ranges(page))
        assert 130 < since < 150 < until and len(ranges(page)) == len(opening) + 4
        assert marked_links(page) == 2 * 2

        page.click("#unfollow")
        page.evaluate("page.drawn")
        assert (ranges(page), marked_links(page), page.is_visible("#followed")) == (opening, 0, False)


def test_a_job_by_rank_with_names_that_stay_text_and_a_late_stretch(browser, tmp_path):
    spans = [(0, 0, Activity.COMPUTE, 0, 200_000), (0, 0, Activity.SEND, 0, 1000)]
    run = with_spans(read_run(ran("mixed")[0]), spans, MARKUP)
    with opened(browser, written(run_page(run, MARKUP), tmp_path)) as page:
        assert hover_box(page, "The ranks", 0.3, 0.3).startswith(f"{MARKUP} at h0")
        assert flaws(page) == []
        page.select_option("#times", index=2)
        ((since, until),) = set(ranges(page))
        assert 999_900 < since < 1e6 < until
        # It is not among the ten in the table.
        assert page.locator("summary").count() == 10 < len(run.slowest)
        page.fill("#search", name := run.slowest[-1].result.id)
        page.press("#search", "Enter")
        assert "It was posted at" in followed(page, name)


def test_a_comparison(browser, tmp_path):
    names = {"cut": MARKUP, "stalled": "stalled", "mixed": "mixed", "unsampled": "unsampled"}
    runs = {variant: read_run(ran(name)[0]) for name, variant in names.items()}
    with opened(browser, written(comparison_page(runs, "x"), tmp_path)) as page:
        assert page.inner_text("h1").startswith("FAILED in stalled") and HOSTILE in page.inner_text("body")
        assert page.locator(".legendtext").all_text_contents().count(MARKUP) == 3 and flaws(page) == []
        assert MARKUP in hover_box(page, "Delivered", 0.1)


def test_a_sweep(browser, tmp_path):
    table = table_of({MARKUP: [took(1), took(3)], "<i>": [took(2), took(4)]})
    with opened(browser, written(sweep_page(table, "x"), tmp_path)) as page:
        assert page.locator(".xtick text").all_text_contents()[1] == "<i>" and flaws(page) == []
        assert hover_box(page, "time us", 0.25).startswith(f"key={MARKUP}: 2.00")


def test_the_verdict_and_the_tables_need_no_script(browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((ran("cut")[0] / "report.html").as_uri())
        text = page.inner_text("body")
        assert [each for each in ("OK: 2 flows", "@cut", HOSTILE, "Loss") if each not in text] == []
        assert page.locator("figure:visible, button:visible, input:visible").count() == 0
