"""The charts of one model at one moment: its features, their pairs, and the transform."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from stream_maha.analysis.report import style
from stream_maha.analysis.report.scene import Scene
from stream_maha.analysis.wording import number
from stream_maha.estimators.whitening import Whitening
from stream_maha.model.arrays import Floats

_CHARTS = 3
_REACH = 6  # times the ellipse's size; a point beyond it is drawn at the edge
_ANGLES = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_EIGEN = "#0b7a63"

Pair = tuple[int, int]


def telling_pairs(scene: Scene) -> list[Pair]:
    """The pairs in which the most extreme event, and the flagged ones around it, stand out most."""
    spread = np.sqrt(scene.model.covariance.diagonal())
    spread = np.maximum(spread, 1e-6 * np.abs(scene.model.mean)).clip(1e-12)
    # Short of 1, so that two copies of one feature do not outrank everything by their rounding errors.
    correlation = (scene.model.covariance / np.outer(spread, spread)).clip(-0.9999, 0.9999)
    flagged = np.flatnonzero(scene.flagged)
    others = flagged[:: len(flagged) // 20 + 1]
    scores = np.zeros_like(correlation)
    for row in [*others, *[scene.focus] * max(len(others), 1)]:
        z = ((scene.values[row] - scene.model.mean) / spread).clip(-1e50, 1e50)
        distances = z[:, None] ** 2 + (z - correlation * z[:, None]) ** 2 / (1 - correlation**2)
        scores += np.nan_to_num(np.log1p(distances))
    pairs: list[Pair] = []
    used: Counter[int] = Counter()
    firsts, seconds = np.triu_indices(len(spread), 1)
    for rank in np.argsort(-scores[firsts, seconds], kind="stable"):
        pair = int(firsts[rank]), int(seconds[rank])
        if max(used[pair[0]], used[pair[1]]) < 2 and np.isfinite(scene.values[:, pair]).all(axis=1).any():
            pairs.append(pair)
            used.update(pair)
        if len(pairs) == _CHARTS:
            break
    return pairs


def boundary(scene: Scene, pair: Pair) -> tuple[Whitening, Floats]:
    """The pair's transform, and the circle at the cutoff taken back through it."""
    cov = scene.model.covariance
    root = np.linalg.cholesky(cov + np.diag(cov.diagonal() * 1e-10 + 1e-18))
    whitening = Whitening(scene.model.mean[list(pair)], root[list(pair)])
    return whitening, whitening.inverse_transform(np.sqrt(scene.cutoff) * _CIRCLE)


def feature_over_time(scene: Scene, feature: int, name: str, timed: bool) -> go.Figure:
    values, places = scene.values[:, feature], np.array(style.along(scene.places, timed))
    figure = style.figure(230, xaxis=style.place_axis(timed), yaxis_title=style.plain(name, 28))
    figure.update_layout(showlegend=False, margin_t=12)
    reach = np.sqrt(scene.cutoff * scene.model.covariance[feature, feature])
    low, high = scene.model.mean[feature] + [-reach, reach]
    figure.add_hrect(low, high, fillcolor=style.CUTOFF, opacity=0.14, line_width=0, layer="below")
    line = {"color": style.NORMAL, "width": 1}
    figure.add_scatter(x=places, y=values, mode="lines", line=line, connectgaps=True, hoverinfo="x+y")
    for rows, marker in ((scene.flagged, _FLAGGED), ([scene.focus], _FOCUS)):
        figure.add_scatter(x=places[rows], y=values[rows], mode="markers", marker=marker, hoverinfo="x+y")
    return figure


def scatter(scene: Scene, pair: Pair, names: Sequence[str]) -> go.Figure:
    return _plane(scene, scene.values[:, pair], boundary(scene, pair)[1], [names[each] for each in pair])


def three_views(scene: Scene, pair: Pair, names: Sequence[str]) -> list[go.Figure]:
    """As it is, after PCA and after the Mahalanobis transform."""
    whitening, ellipse = boundary(scene, pair)
    mean, features = whitening.mean, [names[each] for each in pair]
    root = whitening.inverse_transform(np.eye(2)) - mean  # rootᵀ·root is the covariance
    _, deviations, eigenvectors = np.linalg.svd(root)
    eigenvectors *= np.where(eigenvectors[0, 0] < 0, -1, 1)
    eigenvectors[1] = -eigenvectors[0, 1], eigenvectors[0, 0]  # a rotation, never a reflection
    # Each arrow runs from the mean to the ellipse.
    axes = np.diag(1 / np.linalg.norm(whitening.factor, axis=1))
    tips = np.sqrt(scene.cutoff) * np.vstack([axes, deviations[:, None] * eigenvectors])
    arrows = list(zip([*features, "PC1", "PC2"], [style.INK] * 2 + [_EIGEN] * 2, strict=True))
    to_scale = deviations[0] < 12 * deviations[1]
    views = (
        (np.eye(2), mean, features, to_scale),
        (eigenvectors.T, np.zeros(2), ["PC1", "PC2"], to_scale),
        (whitening.factor, np.zeros(2), [f"{name}, transformed" for name in features], True),
    )
    figures = []
    for matrix, centre, titles, same_scale in views:
        points, outline = ((rows - mean) @ matrix + centre for rows in (scene.values[:, pair], ellipse))
        figure = _plane(scene, points, outline, titles, reach=1.6)
        if same_scale:
            figure.update_yaxes(scaleanchor="x")
        for (name, colour), tip in zip(arrows, tips @ matrix, strict=True):
            _add_arrow(figure, centre, tip, name, colour)
        figures.append(figure)
    return figures


_FLAGGED = {"color": style.FLAGGED, "size": 5, "opacity": 0.8}
_FOCUS = {"color": style.FLAGGED, "size": 12, "symbol": "diamond", "line": {"color": style.INK, "width": 1}}


def _plane(
    scene: Scene, points: Floats, ellipse: Floats, titles: Sequence[str], reach: float = _REACH
) -> go.Figure:
    centre, half = (ellipse.max(axis=0) + ellipse.min(axis=0)) / 2, np.ptp(ellipse, axis=0) / 2
    constant = half <= 1e-4 * np.abs(centre) * (np.nanmedian(np.abs(points - centre), axis=0) <= 1e-3 * half)
    beyond = (np.abs(points - centre) / np.where(constant, np.inf, reach * half)).max(axis=1).clip(1)
    shown = centre + (points - centre) / beyond[:, None]
    figure = style.figure(340, showlegend=False, margin_t=12)
    figure.update_layout(xaxis_title=style.plain(titles[0]), yaxis_title=style.plain(titles[1]))
    rows = np.arange(len(points))
    layers: list[tuple[Any, dict[str, Any]]] = [
        (~scene.flagged & (rows < scene.focus), {"color": style.NORMAL, "size": 4, "opacity": 0.45}),
        (scene.flagged, _FLAGGED),
        (rows == scene.focus, _FOCUS),
    ]
    for chosen, marker in layers:
        for far in (False, True):
            at = chosen & np.isfinite(beyond) & ((beyond > 1) == far)
            symbol = marker.get("symbol", "circle") + "-open" * far
            figure.add_scatter(
                x=shown[at, 0], y=shown[at, 1], customdata=points[at], mode="markers",
                marker={**marker, "symbol": symbol},
                hovertemplate="%{customdata[0]:,.6~g}, %{customdata[1]:,.6~g}<extra></extra>",
            )  # fmt: skip
    line = {"color": style.CUTOFF, "width": 2}
    figure.add_scatter(
        x=ellipse[:, 0], y=ellipse[:, 1], name="boundary", mode="lines", line=line, hoverinfo="skip"
    )
    if beyond[scene.focus] > 1:
        (x, y), text = shown[scene.focus], ", ".join(map(number, points[scene.focus]))
        side = "right" if x > centre[0] else "left"
        figure.add_annotation(
            x=x, y=y, text=f"far off, at ({text})", showarrow=False, xanchor=side, yshift=16
        )
    return figure


def _add_arrow(figure: go.Figure, centre: Floats, tip: Floats, name: str, colour: str) -> None:
    x, y = centre + tip
    arrow = {"ax": centre[0], "ay": centre[1], "axref": "x", "ayref": "y", "arrowcolor": colour}
    figure.add_annotation(x=x, y=y, text="", arrowhead=2, arrowwidth=1.6, **arrow)
    # An eigenvector may lie along an axis, so their names go on different sides of the tip.
    figure.add_annotation(
        x=x, y=y, text=style.plain(name, 18), showarrow=False, font_color=colour, borderpad=1,
        bgcolor="rgba(255,255,255,0.75)", yshift=11 if colour == style.INK else -11,
        xanchor="left" if tip[0] >= 0 else "right",
    )  # fmt: skip
