"""Times as people and spreadsheets write them."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from stream_maha.connectors.files.numbers import MISSING, read_numbers
from stream_maha.connectors.files.texts import as_spans
from stream_maha.errors import UserError
from stream_maha.kernels import Floats
from stream_maha.pipeline.decoding import timestamps
from stream_maha.schema.times import epoch_seconds, to_seconds

EPOCH, ISO, SERIAL = "epoch", "iso", "serial"
_IN_DIGITS = r"(\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}\d{2,4})([^.\d]|$)"
_WITH_MONTH_NAME = r"(\p{L}{3}, )?\d\d?[-/ ]\p{L}{3,9}[-/ ]\d\d|\p{L}{3,9} \d\d?,? \d{4}"
DATE = rf"^\s*({_IN_DIGITS}|{_WITH_MONTH_NAME})"
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[-+.:\dZ]*$"
COMPACT = r"^(19|20)\d\d(0[1-9]|1[012])[0-3]\d(T?\d{6}|\d{4})?$"
_NUMERIC_DAYS = [
    mark.join((*order, year))
    for year in ("%Y", "%y")
    for mark in "/-"
    for order in (("%d", "%m"), ("%m", "%d"))
]
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", *_NUMERIC_DAYS]
_DAYS += ["%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d/%B/%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"]
_CLOCKS = [
    "%H:%M:%S%.f",
    "%H:%M:%S%.f%#z",
    "%H:%M:%S%.f %z %Z",
    "%H:%M:%S%.f UTC",
    "%H:%M:%S GMT",
    "%H:%M:%S,%3f",
    "%H:%M",
    "%I:%M:%S %p",
    "%I:%M %p",
]
_TIMES = ["", *map("".join, product((" ", "T", ", ", " @ ", ":"), _CLOCKS))]
_SERIAL_OF_1970 = 25569


def time_formats(cells: pl.Series) -> list[str]:
    """The spellings in a sample of a time column, the commonest first."""
    if cells.dtype.is_temporal():
        return [ISO]
    text = cells.cast(pl.String).str.strip_chars().drop_nulls()
    if text.str.contains(COMPACT).sum() > len(text) / 2:
        return ["%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%d%H%M", "%Y%m%d"]
    text = text.filter(text.str.contains(DATE))
    if len(text) <= cells.count() / 2:
        return [SERIAL] if _are_serial(cells) else [EPOCH, ISO]
    days = text.str.replace(r"(,| @)?[ T:]\d\d?:.*", "").unique()
    fits = {day: _parse(days, day).count() for day in _DAYS}
    day = max(fits, key=fits.__getitem__)
    swapped = day.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
    if fits[day] and swapped != day and fits.get(swapped) == fits[day]:
        clock = max(_TIMES, key=lambda time: _parse(text[:1], day + time).count())
        raise UserError(
            f"In column {cells.name!r}, {text[0]!r} is ambiguous: the day or the month may come first. "
            f"Give --time-format '{day}{clock}' or --time-format '{swapped}{clock}'."
        )
    few = text.gather_every(len(text) // 100 + 1)
    fits = {day + time: _parse(few, day + time).count() for time in _TIMES}
    spellings = sorted(fits, key=fits.__getitem__, reverse=True)
    return [ISO, *spellings] if few.str.contains(_ISO).all() else [*spellings, ISO]


def read_times(cells: pl.Series, formats: Sequence[str], timezone: str, decimal: str) -> Floats:
    """Epoch seconds: NaN where a cell is empty, and infinity where it fits none of the formats."""
    if cells.dtype.is_temporal():
        return _seconds(cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells, timezone)
    seconds = _read_as(cells, formats[0], timezone, decimal)
    unread = np.flatnonzero(~np.isfinite(seconds))
    if len(unread):
        text = cells[unread].cast(pl.String).str.strip_chars()
        missing = text.str.to_lowercase().is_in(MISSING).fill_null(True)
        seconds[unread] = np.where(missing.to_numpy(), np.nan, np.inf)
        for spelling in formats:
            if (left := np.isinf(seconds[unread])).any():
                retried = _read_as(text.filter(left), spelling, timezone, decimal)
                seconds[unread[left]] = np.where(np.isnan(retried), np.inf, retried)
    return seconds


def with_time_of_day(days: pl.Series, clocks: pl.Series) -> pl.Series:
    return days.str.strip_chars() + " " + clocks.str.strip_chars()


def _are_serial(cells: pl.Series) -> bool:
    """Whether these are a spreadsheet's days since 1900."""
    numbers = read_numbers(cells, ".")[0].drop_nulls()
    if numbers.is_empty() or not numbers.is_between(30_000, 60_000).all():
        return False
    if any(word in cells.name.lower() for word in ("date", "stamp")):
        return True
    raise UserError(
        f"In column {cells.name!r}, {numbers[0]} is ambiguous: it may be a spreadsheet's date or seconds. "
        f"Give --time-format {SERIAL} or --time-format {EPOCH}."
    )


def _read_as(cells: pl.Series, spelling: str, timezone: str, decimal: str) -> Floats:
    if spelling == ISO:
        return timestamps.read_times(as_spans(cells), timezone)
    if spelling == EPOCH:
        return epoch_seconds(read_numbers(cells, decimal)[0].to_numpy())
    if spelling == SERIAL:
        milliseconds = (read_numbers(cells, decimal)[0] - _SERIAL_OF_1970) * 86_400_000
        milliseconds = milliseconds.set(milliseconds.abs() > 1e14, None).round().cast(pl.Int64, strict=False)
        return _seconds(milliseconds.cast(pl.Datetime("ms")), timezone)
    return _seconds(_parse(cells.cast(pl.String), spelling), timezone)


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    try:
        moments = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{spelling!r} is not a time format: {str(error).splitlines()[0]}") from None
    two_digit_year = moments.to_physical() < -3e16  # %Y reads "24" as the first century
    return moments.set(two_digit_year, None) if two_digit_year.any() else moments


def _seconds(moments: pl.Series, timezone: str) -> Floats:
    local = moments
    if timezone != "UTC" and getattr(moments.dtype, "time_zone", None) is None:
        moments = local.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    seconds: Floats = moments.dt.epoch("us").to_numpy() / 1e6
    if moments.null_count() > local.null_count():  # in the hour that a clock change skips
        skipped = (moments.is_null() & local.is_not_null()).arg_true()
        seconds[skipped.to_numpy()] = [to_seconds(moment, timezone) for moment in local[skipped]]
    return seconds
