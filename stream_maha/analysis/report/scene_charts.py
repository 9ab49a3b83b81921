"""The charts of one model at one moment: its features, their pairs, and the transform."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import plotly.graph_objects as go

from stream_maha.analysis.report import style
from stream_maha.analysis.report.scene import Scene
from stream_maha.analysis.wording import number
from stream_maha.estimators.whitening import Whitening
from stream_maha.kernels import Floats

_CHARTS = 3
_REACH = 6  # times the ellipse's size; a point beyond it is drawn at the edge
_ANGLES = np.linspace(0, 2 * np.pi, 121)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_EIGEN = "#0b7a63"
_FLAGGED = {"color": style.FLAGGED, "size": 5, "opacity": 0.7}
_FOCUS = {"color": style.FLAGGED, "size": 12, "symbol": "diamond", "line": {"color": style.INK, "width": 1.5}}
_FAR_HOVER = "%{customdata[0]:,.6~g}; %{customdata[1]:,.6~g}<extra></extra>"

Pair = tuple[int, int]


def telling_pairs(scene: Scene) -> list[Pair]:
    """First the pair that best shows the most extreme event; then pairs that show other flagged rows."""
    correlation, spread = _correlation(scene)
    firsts, seconds = np.triu_indices(len(spread), 1)
    # Short of 1, so that two copies of one feature do not outrank everything by their rounding errors.
    links = correlation[firsts, seconds].clip(-0.9999, 0.9999)
    flagged = np.flatnonzero(scene.flagged)
    z = ((scene.values[[scene.focus, *flagged[:: len(flagged) // 20 + 1]]] - scene.model.mean) / spread).clip(
        -1e9, 1e9
    )
    distances = z[:, firsts] ** 2 + (z[:, seconds] - links * z[:, firsts]) ** 2 / (1 - links**2)
    shown = np.log1p(np.nan_to_num(distances / scene.cutoff).clip(max=10))
    worth = 0.1 * shown.mean(axis=0) + 0.2 * np.abs(links)  # of a pair that shows nothing new
    shown[0] *= len(shown)
    present = (np.isfinite(scene.values) & ~scene.flags).astype(np.float64)
    left = (present.T @ present)[firsts, seconds] > 0
    best = np.zeros((len(shown), 1))
    pairs: list[Pair] = []
    while left.any() and len(pairs) < _CHARTS:
        gains = (shown - best).clip(0).mean(axis=0) + worth
        pick = np.where(left, gains, -1).argmax()
        pairs.append((int(firsts[pick]), int(seconds[pick])))
        left[pick], best = False, np.maximum(best, shown[:, [pick]])
    return pairs


def telling_features(scene: Scene, pairs: list[Pair]) -> list[int]:
    """Up to two that are far out in the most extreme event; then those of the pairs."""
    z = np.nan_to_num(np.abs(scene.values[scene.focus] - scene.model.mean) / _correlation(scene)[1])
    far = [feature for feature in (-z).argsort()[:2].tolist() if z[feature] > 3]
    paired = [feature for pair in pairs for feature in pair] or range(len(z))
    return list(dict.fromkeys([*far, *paired]))[:_CHARTS]


def clearest(scene: Scene, pairs: list[Pair]) -> Pair:
    """Neither a circle nor a mere line shows what the transform does."""
    correlation = np.abs(_correlation(scene)[0])
    return min(pairs, key=lambda pair: abs(correlation[pair] ** 2 - 0.7))


def boundary(scene: Scene, pair: Pair) -> tuple[Whitening, Floats]:
    """The pair's transform, and the circle at the cutoff taken back through it."""
    whitening = Whitening(scene.model.mean[list(pair)], scene.model.cholesky[list(pair)])
    return whitening, whitening.inverse_transform(np.sqrt(scene.cutoff) * _CIRCLE)


def feature_over_time(scene: Scene, feature: int, name: str, timed: bool, band: bool) -> go.Figure:
    values, places = scene.values[:, feature], np.array(style.along(scene.places, timed))
    figure = style.figure(230, xaxis=style.place_axis(timed), yaxis_title=style.plain(name, 28))
    figure.update_layout(showlegend=False, margin_t=12, xaxis_nticks=4, xaxis_tickangle=0)
    reach = np.sqrt(scene.cutoff * scene.model.covariance[feature, feature])
    low, high = scene.model.mean[feature] + [-reach, reach]
    if band and not scene.flags[feature]:
        figure.add_hrect(low, high, fillcolor=style.CUTOFF, opacity=0.14, line_width=0, layer="below")
    line = {"color": style.NORMAL, "width": 1}
    figure.add_scatter(x=places, y=values, mode="lines", line=line, connectgaps=True, hoverinfo="x+y")
    for rows, marker in ((scene.flagged, _FLAGGED), ([scene.focus], _FOCUS)):
        figure.add_scatter(x=places[rows], y=values[rows], mode="markers", marker=marker, hoverinfo="x+y")
    return figure


def scatter(scene: Scene, pair: Pair, names: Sequence[str]) -> go.Figure:
    whitening, ellipse = boundary(scene, pair)
    points = scene.values[:, pair]
    # A feature that hardly varied has no scale of its own, so whatever it jumps to stays in view.
    size, farthest = np.ptp(ellipse, axis=0) / 2, np.nanmax(np.abs(points - whitening.mean), axis=0)
    varied = (scene.model.covariance.diagonal()[list(pair)] > 0) & (size > 1e-6 * farthest)
    reach = np.where(varied, _REACH * size, np.inf)
    figure = _plane(scene, points, ellipse, whitening.mean, reach, [names[each] for each in pair])
    if (np.abs(points[scene.focus] - whitening.mean) > reach).any():
        text = f"◇ is at ({'; '.join(map(number, points[scene.focus]))})"
        corner = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "yanchor": "bottom"}
        figure.add_annotation(text=text, showarrow=False, font_color=style.FLAGGED, **corner)
    return figure


def pca_units(scene: Scene, pair: Pair) -> Floats:
    """Features of very different spread are standardised first, or PCA would only tell which is larger."""
    spread = _correlation(scene)[1][list(pair)]
    return spread if spread.max() > 3 * spread.min() else np.ones(2)


def three_views(scene: Scene, pair: Pair, names: Sequence[str]) -> list[go.Figure]:
    """As it is, after PCA and after the Mahalanobis transform; each to scale, so that angles are true."""
    whitening, ellipse = boundary(scene, pair)
    mean, features, units = whitening.mean, [names[each] for each in pair], pca_units(scene, pair)
    root = whitening.inverse_transform(np.eye(2)) - mean  # rootᵀ·root is the covariance
    vectors = np.linalg.svd(root / units).Vh
    cosine, sine = vectors[0] * (-1 if vectors[0, 0] < 0 else 1)
    eigenvectors = np.array([[cosine, sine], [-sine, cosine]])
    directions = np.vstack([np.eye(2), eigenvectors]) * units
    # An eigenvector may lie along an axis, so their arrows differ in length.
    arrows = list(zip([*features, "PC1", "PC2"], [(style.INK, 0.8)] * 2 + [(_EIGEN, 0.5)] * 2, strict=True))
    views = (
        (np.eye(2), mean, units, features),
        ((eigenvectors / units).T, np.zeros(2), np.ones(2), ["PC1", "PC2"]),
        (whitening.factor, np.zeros(2), np.ones(2), [f"{name}, transformed" for name in features]),
    )
    figures = []
    for matrix, centre, unit, titles in views:
        points, outline = ((rows - mean) @ matrix + centre for rows in (scene.values[:, pair], ellipse))
        size, focus = (
            np.nanmax(np.abs(each - centre) / unit, initial=0) for each in (outline, points[scene.focus])
        )
        reach = np.clip(1.1 * focus, 1.2 * size, 2.5 * size) * unit
        figure = _plane(scene, points, outline, centre, reach, titles)
        low, high = centre - 1.05 * reach, centre + 1.05 * reach
        figure.update_xaxes(range=[low[0], high[0]])
        figure.update_yaxes(range=[low[1], high[1]], scaleanchor="x", scaleratio=unit[0] / unit[1])
        for (name, (colour, length)), way in zip(arrows, directions @ matrix / unit, strict=True):
            _add_arrow(figure, centre, length * reach * way / np.hypot(*way), name, colour)
        figures.append(figure)
    return figures


def _correlation(scene: Scene) -> tuple[Floats, Floats]:
    """And the standard deviations, which are never 0."""
    covariance = scene.model.cholesky @ scene.model.cholesky.T
    spread = np.sqrt(covariance.diagonal())
    return covariance / np.outer(spread, spread), spread


def _plane(
    scene: Scene, points: Floats, ellipse: Floats, centre: Floats, reach: Floats, titles: Sequence[str]
) -> go.Figure:
    """A point that is more than `reach` from the centre is drawn hollow, at that limit."""
    beyond = (np.abs(points - centre) / reach).max(axis=1).clip(1)
    shown = centre + (points - centre) / beyond[:, None]
    figure = style.figure(340, showlegend=False, margin_t=22)
    rows = np.arange(len(points))
    usual = {"color": style.NORMAL, "size": 4, "opacity": 0.45}
    layers = (
        (~scene.flagged & (rows < scene.focus), usual),
        (scene.flagged, _FLAGGED),
        (rows == scene.focus, _FOCUS),
    )
    for (chosen, marker), far in product(layers, (False, True)):
        at = chosen & np.isfinite(beyond) & ((beyond > 1) == far)
        figure.add_scatter(
            x=shown[at, 0],
            y=shown[at, 1],
            customdata=points[at] if far else None,
            mode="markers",
            marker={**marker, "symbol": f"{marker.get('symbol', 'circle')}{'-open' * far}"},
            hovertemplate=_FAR_HOVER if far else "%{x:,.6~g}; %{y:,.6~g}<extra></extra>",
        )
    line = {"color": style.CUTOFF, "width": 2}
    figure.add_scatter(
        x=ellipse[:, 0], y=ellipse[:, 1], name="boundary", mode="lines", line=line, hoverinfo="skip"
    )
    # Plotly leaves room around markers but not around lines.
    figure.add_scatter(x=ellipse[::4, 0], y=ellipse[::4, 1], mode="markers", opacity=0, hoverinfo="skip")
    return figure.update_layout(xaxis_title=style.plain(titles[0]), yaxis_title=style.plain(titles[1]))


def _add_arrow(figure: go.Figure, start: Floats, step: Floats, name: str, colour: str) -> None:
    x, y = start + step
    arrow = {"ax": start[0], "ay": start[1], "axref": "x", "ayref": "y", "arrowcolor": colour}
    figure.add_annotation(x=x, y=y, text="", arrowhead=2, arrowwidth=1.4, **arrow)
    side = 11 if step[1] > 0 else -11
    label = {"font_color": colour, "bgcolor": "rgba(255,255,255,0.7)", "yshift": side}
    figure.add_annotation(x=x, y=y, text=style.plain(name, 18), showarrow=False, **label)
