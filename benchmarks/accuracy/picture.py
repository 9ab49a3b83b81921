"""The curve of incidents found against false alerts, as SVG."""

import math

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 560, 320, 64, 536, 20, 268
_INK, _GRID, _LINE, _TARGET = "#333", "#e3e3e3", "#1f6fb2", "#e2f2e2"


def draw(curve):
    """From the mean `Figures` at each sensitivity."""
    most_false = math.ceil(2 * max(each.false_a_day for each in curve.values()) + 0.1) / 2
    least_found = min(math.floor(10 * min(each.found for each in curve.values())), 7)  # in tenths

    def x(false_a_day):
        return round(_LEFT + (_RIGHT - _LEFT) * false_a_day / most_false, 1)

    def y(found):
        return round(_BOTTOM - (_BOTTOM - _TOP) * (10 * found - least_found) / (10 - least_found), 1)

    def text(left, top, words, anchor="middle", more=""):
        return f'<text x="{left:g}" y="{top:g}" text-anchor="{anchor}" fill="{_INK}" {more}>{words}</text>'

    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        f'<path d="M{_LEFT} {_TOP}H{x(0.5)}V{y(0.75)}H{_LEFT}z" fill="{_TARGET}"/>',
        text(_LEFT + 6, _TOP + 16, "target", "start"),
        text((_LEFT + _RIGHT) / 2, _HEIGHT - 12, "False alerts an entity-day"),
        text(-(_TOP + _BOTTOM) / 2, 18, "Incidents found", more='transform="rotate(-90)"'),
        text(_RIGHT - 6, _BOTTOM - 8, "Each point is labelled with its sensitivity", "end"),
    ]
    for tenths in range(least_found, 11):
        parts.append(f'<path d="M{_LEFT} {y(tenths / 10)}H{_RIGHT}" stroke="{_GRID}"/>')
        parts.append(text(_LEFT - 6, y(tenths / 10) + 4, f"{10 * tenths}%", "end"))
    for halves in range(int(2 * most_false) + 1):
        parts.append(f'<path d="M{x(halves / 2)} {_TOP}V{_BOTTOM}" stroke="{_GRID}"/>')
        parts.append(text(x(halves / 2), _BOTTOM + 16, f"{halves / 2:g}"))
    points = {name: (x(each.false_a_day), y(each.found)) for name, each in curve.items()}
    line = " ".join(f"{left},{top}" for left, top in points.values())
    parts.append(f'<polyline points="{line}" fill="none" stroke="{_LINE}" stroke-width="2"/>')
    for name, (left, top) in points.items():
        parts.append(f'<circle cx="{left}" cy="{top}" r="{5 if name == 1 else 3}" fill="{_LINE}"/>')
        parts.append(text(left + 6, top + 15, "1 (default)" if name == 1 else f"{name:g}", "start"))
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, *parts, "</svg>\n"])
