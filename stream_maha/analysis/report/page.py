"""Puts the words, tables and charts of a recording on one page."""

from dataclasses import asdict
from typing import Any

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from stream_maha.analysis import wording
from stream_maha.analysis.report import distance_charts, scene_charts
from stream_maha.analysis.report.recording import Recording
from stream_maha.analysis.report.scene import Scene
from stream_maha.analysis.timeline import ROWS
from stream_maha.pipeline.alerts import Cause

_MOVING = ("season", "lags", "context", "categorical", "smoothing")  # options that move the boundary
_ENDINGS = {"recovered": "recovered", "new_normal": "new normal", "silent": "fell silent", None: "still open"}


def render(recording: Recording, title: str) -> str:
    def place(at: float) -> str:
        return wording.moment(at) if recording.timed else f"row {at:,.0f}"

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {
        "number": wording.number,
        "percent": wording.percent,
        "duration": wording.duration,
        "counted": wording.count,
        "name": lambda text: wording.shortened(str(text), 80),
        "place": place,
        "ending": _ENDINGS.get,
        "actual_and_expected": _actual_and_expected,
        "figure": go.Figure.to_json,
    }
    settings, distances, scene = recording.settings, recording.distances, recording.scenes.scene()
    moving = [name for name in _MOVING if getattr(settings.options, name)]
    if scene and scene.model.is_series:
        moving.append("the jumps, drift and daily pattern of a series")
    charts = _scene_charts(scene, recording, band=not moving) if scene else {}
    if distances.scored:
        charts["over_time"] = distance_charts.over_time(recording)
        charts["histogram"] = distance_charts.histogram(distances, recording.has_labels)
    return pages.get_template("page.html").render(
        title=title,
        run=recording,
        settings=settings,
        options=settings.options,
        chosen={name: value for name, value in asdict(settings.options).items() if value not in (None, ())},
        thinned=recording.timeline.steps[ROWS].max(initial=0) > 1,
        scene=scene,
        moving=moving,
        charts=charts,
        plotly=get_plotlyjs(),
    )


def _scene_charts(scene: Scene, recording: Recording, band: bool) -> dict[str, Any]:
    names, pairs = recording.settings.options.judged, scene_charts.telling_pairs(scene)
    charts: dict[str, Any] = {
        "features": [
            scene_charts.feature_over_time(scene, feature, names[feature], recording.timed, band)
            for feature in scene_charts.telling_features(scene, pairs)
        ],
        "pairs": [scene_charts.scatter(scene, pair, names) for pair in pairs],
    }
    if pairs:
        pair = scene_charts.clearest(scene, pairs)
        charts["views"] = scene_charts.three_views(scene, pair, names)
        charts["standardised"] = (scene_charts.pca_units(scene, pair) != 1).any()
    return charts


def _actual_and_expected(cause: Cause) -> tuple[str, ...]:
    if isinstance(cause.value, float) and isinstance(cause.expected, float):
        return wording.told_apart(cause.value, cause.expected)
    return tuple(
        "–" if each is None else wording.shortened(str(each), 40) for each in (cause.value, cause.expected)
    )
