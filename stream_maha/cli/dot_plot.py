"""A scatter plot for the terminal, drawn in Braille characters of 2 x 4 dots each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from rich.console import Console, ConsoleOptions
from rich.text import Text

from stream_maha.kernels import Floats

_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_GUTTER = 7


class Dots(NamedTuple):
    x: Floats  # 0 to 1, as is y
    y: Floats
    style: str


@dataclass
class DotPlot:
    """Fills the space that it is given. Later layers are drawn over earlier ones."""

    layers: Sequence[Dots]
    y_label: Callable[[float], str]
    x_labels: tuple[str, str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width, height = max(options.max_width - _GUTTER, 1), max((options.height or 10) - 1, 1)
        cells, top_layer = np.zeros((2, height, width), np.int64)
        for number, (x, y, _) in enumerate(self.layers):
            row, dot_row = divmod(((1 - y.clip(0, 1)) * (4 * height - 1)).round().astype(int), 4)
            column, dot_column = divmod((x.clip(0, 1) * (2 * width - 1)).round().astype(int), 2)
            cells[row, column], top_layer[row, column] = 0, number
            np.bitwise_or.at(cells, (row, column), _DOT_BITS[dot_row, dot_column])
        for line in range(height):
            label = self.y_label(1 - (line + 0.5) / height) if line % 2 == 0 else ""
            text = Text.assemble((f"{label:>{_GUTTER - 2}} │", "dim"), no_wrap=True)
            row_cells = zip(top_layer[line].tolist(), cells[line].tolist(), strict=True)
            for layer, run in groupby(row_cells, key=lambda cell: cell[0]):
                text.append(
                    "".join(chr(0x2800 + dots) if dots else " " for _, dots in run), self.layers[layer].style
                )
            yield text
        left, right = self.x_labels
        yield Text(" " * _GUTTER + left + right.rjust(width - len(left)), "dim", no_wrap=True)
