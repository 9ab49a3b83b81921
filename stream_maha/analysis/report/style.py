"""What the charts have in common."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from stream_maha.analysis.wording import shortened
from stream_maha.kernels import Floats

# Told apart by those who confuse red and green, too.
NORMAL, FLAGGED, CUTOFF, LABELLED, FAINT, INK = (
    "#5b8db8",
    "#d1372c",
    "#d98a00",
    "#7b4fb3",
    "#e9edf2",
    "#1f2933",
)

_AXIS = {"gridcolor": FAINT, "linecolor": "#c5ced8", "showline": True, "zeroline": False, "automargin": True}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "size": 12, "color": INK},
        "margin": {"l": 60, "r": 16, "t": 36, "b": 40},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "itemsizing": "constant"},
        "hovermode": "closest",
        "xaxis": {**_AXIS, "title": {"standoff": 8}},
        "yaxis": {**_AXIS, "title": {"standoff": 8}},
    }
}


def figure(height: int, **layout: Any) -> go.Figure:
    return go.Figure(layout={"template": _TEMPLATE, "height": height, **layout})


def plain(text: object, length: int = 40) -> str:
    """Plotly reads tags in any text and fills in %{...}, so a user's names go through here."""
    return escape(shortened(str(text), length), quote=False).replace("%", "&#37;")


def along(places: Any, timed: bool) -> Any:
    """Times go as text, since plotly would move numbers into the reader's time zone."""
    seconds: Floats = np.asarray(places, np.float64)
    if not timed:
        return seconds
    return np.datetime_as_string(np.rint(seconds * 1000).astype("datetime64[ms]")).tolist()


def place_axis(timed: bool) -> dict[str, Any]:
    if timed:
        return {"type": "date", "title": "time (UTC)", "hoverformat": "%Y-%m-%d %H:%M:%S"}
    return {"title": "row", "tickformat": ",d", "hoverformat": ",d"}
