"""Dicts, arrays and frames as the rows that the model takes."""

import math
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any
from warnings import warn

import numpy as np

from stream_maha.errors import UserError
from stream_maha.kernels import Floats
from stream_maha.model.bank import Bank
from stream_maha.model.options import Options
from stream_maha.schema.levels import LevelNames, encode_levels, level_code, level_name
from stream_maha.schema.times import EPOCH_LIMITS, UNITS_IN_A_SECOND, epoch_seconds, local_second, to_seconds

Event = Mapping[Any, Any]
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(["", "na", "n/a", "null", "none", "<na>"], math.nan)


def as_number(name: Hashable, value: Any) -> float:
    """NaN if the value is missing."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        if (word := str(value).strip().lower()) in _WORDS:
            return _WORDS[word]
    raise UserError(
        f"{name!r} is {value!r:.80}, which is not a number. Pass one or None, or list it in `categorical`."
    )


def as_level(value: Any) -> str | None:
    return None if str(value) == "<NA>" else level_name(value)  # pandas' NA has no truth value


def as_time(name: Hashable, value: Any, options: Options) -> float:
    """Only a season cannot do without the time, so otherwise one that cannot be read counts as missing."""
    try:
        return to_seconds(value, options.timezone)
    except UserError as error:
        if options.season:
            raise UserError(f"{name!r}: {error}") from None
    warn(f"The field {name!r} holds times that cannot be read. Use ISO 8601 text or epochs.", stacklevel=1)
    return math.nan


def event_row(x: Event, options: Options, names: LevelNames) -> list[float]:
    """The event's `Options.inputs`. Adds the names of its levels to `names`."""
    row = []
    for name in (*options.judged, *options.context):
        value = x.get(name, math.nan)
        row.append(value if type(value) is float else as_number(name, value))
    for name in options.categorical:
        level = as_level(x.get(name))
        row.append(level_code(level))
        if level is not None:
            names[row[-1]] = level
    return row


def quick_reader(bank: Bank, time: Hashable) -> Callable[[Event], Sequence[Any]]:
    """Gives a whole event's inputs and then its time. Raises `LookupError` at anything unusual."""
    options, zone = bank.options, bank.options.timezone
    values = itemgetter(*options.inputs, options.inputs[0] if time is None else time)
    if not options.categorical and time is None:
        return values  # the last number stands for the time, and is ignored
    categories = range(len(options.inputs) - len(options.categorical), len(options.inputs))
    epoch_types = (float, int) if zone == "UTC" else ()

    def read(x: Event) -> list[Any]:
        row = list(values(x))
        for i in categories:
            level = row[i]
            row[i] = code = level_code(level if type(level) is str else as_level(level))
            if code not in bank.level_names:
                raise KeyError(level)
        if time is None:
            row[-1] = math.nan
        elif type(moment := row[-1]) in epoch_types:
            row[-1] = moment / UNITS_IN_A_SECOND[bisect(EPOCH_LIMITS, abs(moment))]
        else:
            row[-1] = local_second(as_time(time, moment, options), zone)
        return row

    return read


class Table:
    """An array, or a pandas, polars or pyarrow frame. `array_names` are the columns of an array, if known."""

    def __init__(self, data: Any, array_names: Sequence[Hashable] | None) -> None:
        self._frame: Any = None
        if hasattr(data, "columns"):
            import narwhals

            self._frame = narwhals.from_native(data, eager_only=True)
            self.names, self.rows = list(self._frame.columns), len(self._frame)
            return
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        self._array = np.asarray(data, None if isinstance(data, np.ndarray) else object)
        shape = self._array.shape
        if len(shape) != 2:
            raise UserError(
                f"X has the shape {shape}. Pass a frame, or a 2-D array with one event in each row."
            )
        if array_names is not None and len(array_names) != shape[1]:
            raise UserError(
                f"X has {shape[1]} columns. Pass {len(array_names)}, in the order {list(array_names)}."
            )
        self.names, self.rows = list(array_names or range(shape[1])), shape[0]

    @property
    def is_array(self) -> bool:
        return self._frame is None

    def events(self, count: int) -> Iterator[Event]:
        """The first rows as dicts."""
        cells = (self._cells(name, slice(count)) for name in self.names)
        return (dict(zip(self.names, row, strict=True)) for row in zip(*cells, strict=True))

    def matrix(self, options: Options, names: LevelNames) -> Floats:
        """Each row's `Options.inputs`. Adds the names of the levels to `names`."""
        numeric_array = self.is_array and self._array.dtype.kind in "fiub" and not options.categorical
        if numeric_array and self.names == list(options.inputs):
            return self._array.astype(np.float64, copy=False)
        matrix, present = np.empty((len(options.inputs), self.rows)), set(self.names)
        for values, name in zip(matrix, options.inputs, strict=True):
            if name not in present:
                values[:] = np.nan
            elif name in options.categorical:
                values[:] = encode_levels(self._cells(name), names)
            elif (column := self._column(name)).dtype.kind in "fiub":
                values[:] = column
            else:
                values[:] = [as_number(name, value) for value in self._cells(name)]
        return matrix.T

    def times(self, name: Hashable, options: Options) -> Floats:
        timezone = options.timezone
        if name not in self.names:
            raise UserError(f"X has no column {name!r}, which `season` needs. It has {self.names}.")
        column = self._column(name)
        if column.dtype.kind in "fiu":
            return epoch_seconds(column)
        zone = None if self.is_array else getattr(self._frame.schema[name], "time_zone", None)
        if zone:
            column = self._frame[name].dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        if column.dtype.kind != "M":
            return np.array([as_time(name, value, options) for value in self._cells(name)])
        seconds: Floats = (column.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        if zone or timezone == "UTC":
            return seconds
        quarters, inverse = np.unique(np.nan_to_num(seconds // 900 * 900), return_inverse=True)
        shifts = [to_seconds(np.datetime64(int(wall), "s"), timezone) - wall for wall in quarters]
        return np.asarray(seconds + np.array(shifts)[inverse])

    def _column(self, name: Hashable, rows: slice = slice(None)) -> Any:
        if self.is_array:
            return self._array[rows, self.names.index(name)]
        return self._frame.get_column(name)[rows].to_numpy()

    def _cells(self, name: Hashable, rows: slice = slice(None)) -> list[Any]:
        column = self._column(name, rows)
        if self.is_array or column.dtype.kind == "f":
            return list(column.tolist())
        series = self._frame.get_column(name)[rows]
        return [
            None if null else cell
            for cell, null in zip(series.to_list(), series.is_null().to_list(), strict=True)
        ]
