from dataclasses import replace

import polars as pl
import pytest

from motewatch.readings.generate import generate_network
from motewatch.report.scan import scan_data
from tests.browser import open_page  # noqa: F401
from tests.report.scans import empty_scan, perfect_scan

HOSTILE = ["<script>", "=1+1", "<img src=x onerror=alert(1)>", "<a href=x>%{x}</a>", "__proto__"]
PLOT = "document.querySelector('.series')"


@pytest.fixture
def show(open_page, tmp_path):  # noqa: F811
    def show_(scan):
        tall = {"width": 1360, "height": 2400}
        return open_page(scan.save(tmp_path), viewport=tall, timezone_id="America/Chicago")

    return show_


def plotted(page):
    page.wait_for_selector(".series .legend")
    return page.evaluate(f"{PLOT}.data.map(({{name, x, y}}) => ({{name, x, y}}))")


def time_range(page):
    return page.evaluate(f"{PLOT}.layout.xaxis.range")


def drag(page, selector, start, stop):
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()


def test_an_operator_goes_from_a_sensor_to_its_evidence(show):
    scan = perfect_scan()
    page = show(scan)
    troubled = scan.sensors.filter(pl.col("status") != "healthy")["sensor"].to_list()
    assert page.locator("#sensors .name").all_inner_texts() == troubled
    page.wait_for_selector("#map .point")
    assert "saw a real event" in page.inner_text("#map .legend")
    assert "A note." in page.inner_text("#notes")

    offset = scan.incidents.filter(pl.col("group").is_null(), kind="offset").row(0, named=True)
    (sensor,) = offset["sensors"]
    page.click(f"#sensors .name >> text={sensor}")
    page.click(".incident:has(.badge:text-is('offset'))")
    assert page.inner_text(".summary") == offset["summary"]
    traces = {trace["name"]: trace for trace in plotted(page)}
    assert set(traces) == {sensor, "expected", "witnesses", "flagged"}
    wrong = scan.readings.filter(
        pl.col("time").is_between(offset["start"], offset["end"]),
        sensor=sensor,
        variable=offset["variable"],
    )
    times = [time.isoformat(timespec="milliseconds") for time in wrong["time"]]
    dots = dict(zip(traces["flagged"]["x"], traces["flagged"]["y"], strict=True))
    assert [dots[time] for time in times] == wrong["value"].to_list()
    assert "(" in page.text_content(".series .ytitle")

    home = time_range(page)
    drag(page, ".series .nsewdrag", 0.4, 0.6)
    page.wait_for_function(f"{PLOT}.layout.xaxis.range[0] !== '{home[0]}'")
    assert times[0][:10] <= time_range(page)[0][:10] <= times[-1][:10]
    page.click(".detail >> text=Whole record")
    assert time_range(page)[0].startswith("2025-05-19")
    page.click("text=This incident")
    assert time_range(page) == home


def test_events_and_liars_are_shown_as_such(show):
    scan = perfect_scan()
    page = show(scan)
    page.click("#headline >> text=real event")
    assert page.locator(".incident .badge").all_inner_texts() == ["real event"]
    page.click("#headline >> text=cases of false data")
    badges = page.locator(".incident .badge").all_inner_texts()
    assert badges == ["lying together"] * 3 + ["replay", "clone"]
    liars = scan.incidents.filter(group=1)["sensors"].explode()
    assert set(liars) <= {trace["name"] for trace in plotted(page)}


def test_the_overview_leads_to_incidents_and_zooms(show):
    scan = perfect_scan(generate_network(8, 6, kinds=["drift"]))
    page = show(scan)
    width = page.locator("#overview canvas").bounding_box()["width"]
    page.click("#overview canvas", position={"x": width - 20, "y": 22 + 24 * 3 + 10})
    assert page.inner_text(".detail h3") == f"{scan.sensors['sensor'][3]} healthy"
    page.click("#overview canvas", position={"x": width - 20, "y": 22 + 10})
    assert page.inner_text(".summary") == scan.incidents["summary"][0]
    drag(page, "#overview canvas", 0.1, 0.3)
    page.hover("#overview canvas", position={"x": width - 20, "y": 22 + 10})
    assert "20 May 2025" in page.inner_text(".tip")


def test_each_of_many_variables_has_its_own_lane(show):
    scan = perfect_scan(generate_network(8, 6, kinds=["drift"]))
    names = ["a", "b", "c"]
    frames = {
        part: pl.concat(getattr(scan, part).with_columns(variable=pl.lit(name)) for name in names)
        for part in ("readings", "incidents")
    }
    page = show(replace(scan, **frames))
    width = page.locator("#overview canvas").bounding_box()["width"]
    for lane, name in enumerate(names):
        page.click("#overview canvas", position={"x": width - 20, "y": 22 + 3 + 7.3 * lane})
        assert page.inner_text(".detail h3").endswith(f": {name} drift")


def test_hostile_names_stay_text(show):
    scan = perfect_scan(names={f"s{i + 1:02}": name for i, name in enumerate(HOSTILE)})
    rename = pl.col("variable").replace("temperature", HOSTILE[3])
    frames = {
        n: getattr(scan, n).with_columns(rename) for n in ("readings", "incidents", "aggregates")
    }
    page = show(replace(scan, **frames, notes=["</script><!--"], units={HOSTILE[3]: "<b>u</b>"}))
    page.wait_for_selector("#map .point")
    page.select_option("#sensors select", "all")
    assert set(HOSTILE) <= set(page.locator("#sensors .name").all_inner_texts())
    assert {"<script>", "=1+1"} <= set(page.locator("#map .textpoint").all_text_contents())
    for name in HOSTILE:
        page.get_by_role("button", name=name, exact=True).click()
        page.wait_for_selector(".series .legend")
        assert name in page.locator(".series .legendtext").all_text_contents()
    assert page.text_content("#aggregates .ytitle") == f"{HOSTILE[3]} (<b>u</b>)"
    assert page.inner_text("#notes li") == "</script><!--"
    assert page.locator("main img, main a, main script").count() == 0


def test_a_live_page_starts_empty_and_keeps_the_reader_s_place(show):
    page, scan = show(empty_scan()), replace(perfect_scan(), positions=None)
    assert page.inner_text("#subtitle") == "No readings"
    page.evaluate("motewatch.showScan", scan_data(scan))
    assert page.locator("#map").is_hidden()
    page.click(".incident >> text=stuck")
    page.wait_for_selector(".series .legend")
    page.click("text=Zoom out")
    place = page.inner_text(".summary"), time_range(page)
    reordered = scan.incidents.reverse().with_columns(open=True)
    page.evaluate("motewatch.showScan", scan_data(replace(scan, incidents=reordered)))
    assert (page.inner_text(".summary"), time_range(page)) == place
    assert "still going on" in page.inner_text(".incident[aria-current=true]")


def test_a_large_scan_draws_only_what_is_in_sight(show):
    scan = perfect_scan(generate_network(2000, 2, step_minutes=60, kinds=["spike"] * 400))
    many = pl.concat([scan.incidents] * 50).with_columns(id=pl.int_range(pl.len(), dtype=pl.Int32))
    page = show(replace(scan, incidents=many, positions=None))
    assert page.locator(".incident").count() == 100
    assert page.evaluate("document.querySelectorAll('main *').length") < 3000
    page.click("#incidents >> text=Show more (19,900 left)")
    assert page.locator(".incident").count() == 200
    page.fill("#sensors input", "s1999")
    assert page.locator("#sensors .name").all_inner_texts() == ["s1999"]
