import base64
import json
import re
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest

from stream_maha.analysis.report import Report, episodes, scene
from stream_maha.errors import UserError
from stream_maha.model.options import IncidentRules, Options
from stream_maha.pipeline.batches import Events, Spans
from stream_maha.pipeline.partition import Partition
from stream_maha.pipeline.settings import Settings
from tests.analysis.browser import chromium, opened
from tests.analysis.streams import START, gaussian, run, with_faults, with_times


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def replayed(tmp_path, frame, *arguments, config="{}"):
    frame.write_csv(data := tmp_path / "data.csv")
    (tmp_path / "config.yaml").write_text(config)
    run(
        "replay", data, "--config", tmp_path / "config.yaml", "--report", tmp_path / "report.html", *arguments
    )
    return tmp_path / "report.html"


def recorded(settings, values, batch, entities=None):
    partition, report, peaks = Partition(settings, "events", 0), Report(settings, "events"), []
    for start in range(0, len(values), batch):
        rows = np.arange(start, min(start + batch, len(values)))
        names = None if entities is None else Spans.from_texts(entities[rows])
        outcome = partition.process(Events(values[rows], rows, START + rows * 1.0, rows[-1] + 1, names))
        report.add(outcome)
        peaks += [alert.peak_distance_squared for alert in outcome.alerts if alert.status == "resolved"]
    return report, peaks


def figures(path, section):
    html = re.search(f'<section id="{section}">.*?</section>', path.read_text(), re.S)[0]
    return list(map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', html)))


def traces(path, section, name):
    """The x and y of each trace of this name in a section of the page."""

    def array(values):
        packed = isinstance(values, dict)
        return (
            np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]) if packed else np.array(values)
        )

    every = [trace for figure in figures(path, section) for trace in figure["data"]]
    found = [trace for trace in every if trace.get("name", "").startswith(name)]
    return [(array(trace["x"]), array(trace["y"])) for trace in found]


def at_the_last_peak(page):
    page.locator("#distance .scatterlayer .point").last.hover(force=True)
    return page.text_content("#distance .hovertext")


@pytest.mark.parametrize("config", ["{}", "detector: {independent: true}"])
def test_the_page_draws_offline_and_tells_the_story(tmp_path, browser, config):
    frame = with_times(with_faults(gaussian(3000), [*range(1000, 1005), 2500], 30, "c"))
    frame = frame.with_columns(frame["c"].clone().scatter(2500, 77.0))
    path = replayed(tmp_path, frame, "--label", "fault", "--scores", tmp_path / "scores.csv", config=config)
    flagged = pl.read_csv(tmp_path / "scores.csv")["anomaly"][2500:].to_list().index(0)  # a series echoes it
    flagged = min(flagged, 15)  # until its incident closes, 15 minutes on
    with opened(browser, path) as page:
        assert ("daily pattern of a series" in page.text_content("#pairs")) == (config == "{}")
        assert "2 of 2 labelled incidents found" in page.text_content("main")
        cells = page.locator("#incidents tbody").first.locator("td").all_inner_texts()
        assert cells[:3] == ["2023-11-16 15:53:20", f"0:{flagged - 1:02}:00", str(flagged)]
        assert cells[4:8] == ["recovered", "yes", "c", "77"] and abs(float(cells[8])) < 0.5
        for section, charts in {"distance": 1, "histogram": 1, "pairs": 3, "views": 3}.items():
            assert page.locator(f"#{section} .chart:has(path.js-line)").count() == charts
        assert {"PC1", "PC2"} < set(page.locator("#views .annotation-text").all_text_contents())
        assert "2023-11-16 15:53:20" in at_the_last_peak(page)  # UTC, whatever the reader's zone


@pytest.mark.parametrize(("end", "ending"), [(2600, "recovered"), (3000, "still open")])
def test_a_stuck_feature_is_an_incident_without_a_flagged_row(tmp_path, browser, end, ending):
    frame = with_faults(gaussian(3000), range(2400, end), 0)
    frame = with_times(frame.with_columns(c=pl.when("fault").then(0.1).otherwise("c")))
    with opened(browser, replayed(tmp_path, frame, "--label", "fault")) as page:
        assert "1 of 1 labelled incidents found" in page.text_content("main")
        _, lasted, anomalies, _, *rest = page.locator("#incidents td").all_inner_texts()
    assert (anomalies, *rest[:4]) == ("0", ending, "yes", "c (stuck)", "0.1")
    hours, minutes, _ = map(int, lasted.split(":"))
    assert 60 * hours + minutes == pytest.approx(end - 2400, abs=30)
    said = run("replay", tmp_path / "data.csv", "--label", "fault").stderr
    assert "1 firing (1 for a stuck feature)" in said and "judged as: a series" in said


def test_the_ellipse_of_a_series_is_around_its_values_with_their_daily_pattern_in(tmp_path):
    frame = with_times(with_faults(gaussian(5000, 2), [4900], 300, "b").drop("fault"))
    frame = frame.with_columns(pl.col("a") + 500 + 50 * np.sin(np.arange(5000) * np.pi / 720))
    a, _ = traces(replayed(tmp_path, frame), "pairs", "boundary")[0]
    assert a.min() < 450 and a.max() > 550


def test_names_stay_text(tmp_path, browser):
    names = ["</script><script>alert(1)", "<b>b</b> %{x} &amp;", '<a href="x">c</a>']
    host = "<img src=x onerror=alert(2)>"
    frame = with_faults(gaussian(600), [500], 30).drop("fault").rename(dict(zip("abc", names, strict=True)))
    path = replayed(tmp_path, frame.with_columns(host=pl.lit(host)), "--entity", "host")
    with opened(browser, path) as page:
        assert page.locator("img, main a[href], svg a").count() == 0
        assert set(page.locator("#pairs .xtitle, #pairs .ytitle").all_text_contents()) == set(names)
        assert {host, names[0]} < set(page.locator("#incidents td").all_inner_texts())
        assert host in at_the_last_peak(page)


def test_a_stray_timestamp_does_not_squeeze_the_timeline(tmp_path):
    frame = with_times(gaussian(1000))
    path = replayed(tmp_path, frame.with_columns(frame["ts"].clone().scatter(500, 1_000_000_000)))
    first, last = figures(path, "distance")[0]["layout"]["xaxis"]["range"]
    assert (first[:10], last[:16]) == ("2023-11-14", "2023-11-15T14:52")
    assert "out of view" in path.read_text()


ODD = with_times(with_faults(gaussian(900), [700], 30).drop("fault"), step=600)
ODD_STREAMS = {
    "one feature": (ODD.select("a"), "{}", 3),
    "no incident": (gaussian(200, 2), "{}", 8),
    "all warm-up": (gaussian(8), "{}", 0),
    "all constant": (ODD.with_columns(a=5.0, b=0.0).drop("c"), "{}", 2),
    "a constant jumps": (
        ODD.select("b", a=pl.when(pl.col("a") > 20).then(9).otherwise(5), c=2 * pl.col("b")),
        "{}",
        11,
    ),
    "huge and missing": (
        ODD.with_columns(
            pl.when(pl.col("a") > 20).then(1e90).otherwise("a").alias("a"), pl.when(pl.col("b") < 1).then("c")
        ),
        "{}",
        11,
    ),
    "context": (
        ODD.with_columns(kind=pl.when(pl.col("a") > 20).then(pl.lit("<new>")).otherwise(pl.lit("old"))),
        "{events: {categorical: [kind], context: [c]}, detector: {season: [1d], lags: 1, smoothing: 0.3}}",
        8,
    ),
}


@pytest.mark.parametrize("name", ODD_STREAMS)
def test_odd_streams_give_a_sound_page(tmp_path, browser, name):
    frame, config, charts = ODD_STREAMS[name]
    with opened(browser, replayed(tmp_path, frame, config=config)) as page:
        assert page.locator(".chart").count() == charts
        assert not re.search(r"\b(nan|NaN|inf|Infinity|None|undefined)\b", page.inner_text("main"))


def test_the_ellipse_is_the_cutoff_of_the_named_entity_just_before_its_worst_row(tmp_path):
    frame = with_faults(gaussian(2000, 2), [1501], 20).drop("fault")
    frame = frame.with_columns(pl.col("a") + 100 * (np.arange(2000) % 2), host=np.tile(["low", "high"], 1000))
    config = "detector: {cutoff: 14, half_life: null, robust: false}"
    path = replayed(tmp_path, frame, "--entity", "host", config=config)
    assert "only <b>high</b> and its model" in path.read_text()
    before = frame[1:1501:2].drop("host").to_numpy()
    offsets = np.column_stack(traces(path, "pairs", "boundary")[0]) - before.mean(axis=0)
    assert (offsets @ np.linalg.inv(np.cov(before.T)) * offsets).sum(axis=1) == pytest.approx(14)
    _, rotated, circle = traces(path, "views", "boundary")
    variances = np.linalg.eigvalsh(np.cov(before.T))[::-1]
    assert np.square(rotated).T @ (1 / variances) == pytest.approx(14)
    assert np.hypot(*circle) == pytest.approx(14**0.5)


def test_a_broken_correlation_is_the_first_pair(tmp_path):
    frame = gaussian(2000, 6).with_columns(f=pl.col("d") + 0.05 * pl.col("f"))
    path = replayed(tmp_path, with_faults(frame, [1500], 1, "f").drop("fault"))
    layout = figures(path, "pairs")[0]["layout"]
    assert [layout[axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["d", "f"]


def test_a_flag_is_in_no_pair(tmp_path):
    frame = with_faults(gaussian(1000, 2), [800], 20).drop("fault").with_columns(on=pl.col("b") > 1)
    (figure,) = figures(replayed(tmp_path, frame), "pairs")
    assert [figure["layout"][axis]["title"]["text"] for axis in ("xaxis", "yaxis")] == ["a", "b"]


def test_an_incident_starts_with_the_anomalies_that_opened_it():
    values = gaussian(600, 1).to_numpy(order="c", writable=True).clip(-2, 2)
    values[[590, 592, 594], 0] = 4.5, 4.2, 4.3
    report, _ = recorded(Settings(Options(["a"], cutoff=15.0)), values, 593)
    (episode,) = report.episodes.worst()
    assert (episode.start - START, episode.peak.place - START, episode.end - START) == (590, 590, 594)
    assert (episode.anomalies, episode.reason) == (3, None)


def test_a_million_rows_keep_every_peak_under_10_mb(tmp_path):
    values = gaussian(1_000_000, 4).to_numpy(order="c", writable=True)
    values[500:-500:200, 2] += np.random.default_rng(0).uniform(20, 60, 4995)
    report, peaks = recorded(Settings(Options(list("abcd"))), values, 70_000)
    report.write(path := tmp_path / "report.html")
    assert path.stat().st_size < 10_000_000
    assert len(peaks) >= 4995 and set(peaks) <= set(traces(path, "distance", "incident peak")[0][1])
    assert "The 200 worst of" in path.read_text()


def test_memory_stays_flat_in_a_storm_of_incidents(monkeypatch):
    monkeypatch.setattr(scene, "_KEPT_BYTES", 10_000)
    monkeypatch.setattr(episodes, "_GRID", (50, 10))
    monkeypatch.setattr(episodes, "MAX_PEAKS", 500)
    settings = Settings(Options(["a"], cutoff=0.1), IncidentRules(every_anomaly=True))
    held = []
    for rows in (100, 3000, 12_000):  # the first compiles
        values = gaussian(rows, 1).to_numpy(order="c", writable=True)
        tracemalloc.start()
        report, _ = recorded(settings, values, 1000)
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert report.episodes.count > 3 * episodes.MAX_PEAKS >= 3 * len(report.episodes.peaks())
    assert held[2] < 1.5 * held[1]


def test_no_boundary_is_drawn_from_a_handful_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "_KEPT_BYTES", 10_000)
    values = with_faults(gaussian(6000, 2), [5900], 30).drop("fault").to_numpy(order="c", writable=True)
    hosts = (np.arange(6000) % 50).astype(str)
    report, _ = recorded(Settings(Options(["a", "b"]), entity="host"), values, 100, hosts)
    report.write(path := tmp_path / "report.html")
    assert "No boundary is drawn" in path.read_text() and 'id="pairs"' not in path.read_text()


def test_the_page_does_not_depend_on_batches(tmp_path):
    rng = np.random.default_rng(0)
    values, hosts = rng.standard_t(3, (8000, 2)), rng.choice(["x", "y", "z"], 8000)
    reports = [
        recorded(Settings(Options(["a", "b"]), entity="host"), values, size, hosts)[0] for size in (37, 8000)
    ]
    small, whole = ((each.episodes.worst(), each.scenes.scene(), each.timeline.steps) for each in reports)
    assert small[0] == whole[0] and small[0]
    assert small[1].values == pytest.approx(whole[1].values)
    assert small[2] == pytest.approx(whole[2])


def test_a_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(UserError, match="`report` extra"):
        Report(Settings(Options(["a"])), "events")
