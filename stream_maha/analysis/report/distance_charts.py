"""The charts of the whole stream: distance over time, and its histogram."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from stream_maha.analysis import timeline
from stream_maha.analysis.distances import EDGES, Distances
from stream_maha.analysis.report import style
from stream_maha.analysis.report.episodes import Peak
from stream_maha.analysis.report.recording import Recording
from stream_maha.analysis.wording import number
from stream_maha.kernels import Floats

_SHADED_INCIDENTS = 60
_BINS = 70
_CROWDED = 20  # rows in a step


def over_time(recording: Recording) -> go.Figure:
    steps, timed = recording.timeline.steps, recording.timed
    places = np.array(style.along(steps[timeline.PLACE], timed))
    distances, thinned = steps[timeline.DISTANCE], steps[timeline.ROWS].max() > 1
    hover = "%{x}<br>%{y:,.4~g}"
    figure = style.figure(
        400,
        xaxis={**style.place_axis(timed), "anchor": "y2" if recording.has_labels else "y"},
        yaxis={
            **_distance_axis(steps[[timeline.DISTANCE, timeline.CUTOFF]]),
            "domain": [0.08 * recording.has_labels, 1],
        },
    )

    def line(name: str, values: object, **look: object) -> None:
        figure.add_scatter(x=places, y=values, name=name, mode="lines", line=look, hovertemplate=hover)

    # Plotly's hover prefers a line to a marker at the same point, so the line that answers has no peaks.
    peaks = recording.episodes.peaks()
    peak = np.isin(distances, [each.distance for each in peaks])
    line("distance", np.where(peak, np.nan, distances), width=0)
    figure.update_traces(showlegend=False, line_color=style.NORMAL)
    figure.add_scatter(
        x=places, y=distances, name="most extreme" if thinned else "distance", mode="lines",
        line={"color": style.NORMAL, "width": 0.8}, hoverinfo="skip",
    )  # fmt: skip
    typical, typical_cutoff = np.exp(steps[timeline.LOG_DISTANCE :] / steps[timeline.ROWS])
    if steps[timeline.ROWS].mean() > _CROWDED:
        line("typical", typical, color="#b4c3d3", width=0.8)
    flagged = steps[timeline.FLAGGED] > 0
    figure.add_scatter(
        x=places[flagged], y=distances[flagged], name="flagged", mode="markers",
        marker={"color": style.FLAGGED, "size": 4}, hoverinfo="skip",
    )  # fmt: skip
    if recording.entities > 1:  # each has its own, and a line through them all would only zigzag
        line("typical cutoff", typical_cutoff, color=style.CUTOFF, width=1.5)
    else:
        line("cutoff", steps[timeline.CUTOFF], color=style.CUTOFF, width=1.5)
    _add_incidents(figure, recording, peaks)
    if view := recording.view():
        figure.update_xaxes(range=style.along(view, timed))
    if recording.has_labels:
        _add_labels(figure, places, steps[timeline.LABELLED] / steps[timeline.ROWS])
    return figure


def _add_labels(figure: go.Figure, places: Floats, shares: Floats) -> None:
    figure.add_scatter(
        x=places, y=shares / shares.max(initial=1e-9), customdata=shares, yaxis="y2",
        name="labelled anomalous", mode="lines", line={"color": style.LABELLED, "width": 0.5, "shape": "hvh"},
        fill="tozeroy", fillcolor=style.LABELLED, hovertemplate="%{x}<br>%{customdata:.1%} of the rows here",
    )  # fmt: skip
    ticks = {"tickvals": [0.5], "ticktext": ["labels"], "showgrid": False, "fixedrange": True}
    figure.update_layout(yaxis2={"domain": [0, 0.055], "range": [0, 1], **ticks})


def _distance_axis(values: Floats) -> dict[str, Any]:
    decades = np.log10(values.max() / values.min())
    step = "D2" if decades < 2.5 else int(decades // 12) + 1
    return {"type": "log", "title": "squared distance", "tickformat": ",~g", "dtick": step}


def _add_incidents(figure: go.Figure, recording: Recording, peaks: list[Peak]) -> None:
    figure.add_scatter(
        x=style.along([peak.place for peak in peaks], recording.timed),
        y=np.array([peak.distance for peak in peaks]),
        text=[style.plain(peak.entity or "", 32) for peak in peaks],
        name="incident peak",
        mode="markers",
        marker={"symbol": "diamond", "size": 9 if len(peaks) < 200 else 6, "color": style.FLAGGED},
        marker_line={"color": style.INK, "width": 0.8},
        hovertemplate="<b>%{text}</b> %{x}<br>%{y:,.4~g}",
    )
    if recording.episodes.count <= _SHADED_INCIDENTS:
        shade = {"type": "rect", "yref": "y domain", "y0": 0, "y1": 1, "layer": "below", "line_width": 0}
        shade |= {"fillcolor": style.FLAGGED, "opacity": 0.12}
        spans = (style.along([each.start, each.end], recording.timed) for each in recording.episodes.worst())
        figure.update_layout(shapes=[{**shade, "x0": start, "x1": end} for start, end in spans])


def histogram(distances: Distances, has_labels: bool) -> go.Figure:
    """Bins are equally wide on a logarithmic axis. The outermost two hold everything beyond them."""
    normal, anomalous, cutoff = distances.normal, distances.anomalous, distances.usual_cutoff
    low = max(min(normal.cutoff_for(0.999), cutoff / 10), cutoff / 1e4)
    high = np.clip(max(normal.largest, anomalous.largest), 2 * cutoff, 1e4 * cutoff)
    edges = np.unique(EDGES.take(EDGES.searchsorted(np.geomspace(low, high, _BINS)), mode="clip"))
    names = ("labelled normal", "labelled anomalous") if has_labels else ("not flagged", "flagged")
    colours = (style.NORMAL, style.LABELLED if has_labels else style.FLAGGED)
    figure = style.figure(340, xaxis=_distance_axis(edges))
    tallest = 1
    for rows, name, colour in zip((normal, anomalous), names, colours, strict=True):
        counts = -np.diff([rows.count, *rows.above(edges[1:-1]), 0])
        tallest = max(tallest, counts.max(initial=0))
        figure.add_scatter(
            x=edges.repeat(2)[1:-1], y=counts.repeat(2).clip(0.1), customdata=counts.repeat(2), name=name,
            mode="lines", fill="tozeroy", line={"color": colour, "width": 1},
            hovertemplate="%{customdata:,} rows near %{x:,.3~g}",
        )  # fmt: skip
    even = np.geomspace(low, high, _BINS)
    expected = -np.diff(distances.chi_square_above(even)) * (normal.count if has_labels else distances.scored)
    freedom = f"{distances.usual_dof} degree{'s' * (distances.usual_dof > 1)} of freedom"
    figure.add_scatter(
        x=np.sqrt(even[1:] * even[:-1]), y=expected.clip(1e-3), name=f"chi-square, {freedom}",
        mode="lines", line={"color": style.INK, "width": 1.5}, hovertemplate="%{y:,.1f} rows expected",
    )  # fmt: skip
    top = 2 * max(tallest, expected.max(initial=0))
    figure.add_scatter(
        x=[cutoff, cutoff], y=[0.1, top], name=f"cutoff, {number(cutoff)}", mode="lines",
        line={"color": style.CUTOFF, "width": 2}, hoverinfo="name",
    )  # fmt: skip
    figure.update_yaxes(type="log", title="rows", range=np.log10([0.6, top]), dtick=1, tickformat=",d")
    return figure
