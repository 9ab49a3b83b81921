"""What a column is, where the user has not said."""

from collections.abc import Collection

import polars as pl

from stream_maha.connectors.files.sample import Column
from stream_maha.connectors.files.texts import as_text
from stream_maha.model.fields import why_not_feature
from stream_maha.model.options import MAX_LEVELS

_TIME = r"(event_?|unix_?)?(ts|t|time|(time_?)?stamp|date(_?time)?|epoch)(_([mun]?s|utc))?|created_at"
_THING = "entity|host|device|machine|server|service|node|pod|instance|container|merchant|vehicle|station"
_ENTITY = rf"({_THING})(_?(id|name|no))?|(sensor|pump|meter|unit|series|asset)_?(id|name)"
_TEXT_ENTITY = rf"{_ENTITY}|sensor|pump|meter|asset"  # with numbers, these may hold readings
_LABEL = r"(.*_)?(labels?|anomaly|anomalous|outlier|change_?point|fraud|ground_?truth)(_(flag|type))?|class"
_BINARY_LABEL = r"(is_?)?(y|y_true|target|truth|attack|fault|failure|anomaly|fraud|outlier|incident)"
_TIME_OF_DAY = r"^\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?( [AaPp][Mm])?\s*$"


def guess_time(columns: Collection[Column]) -> Column | None:
    """The first that is named like a time and reads as one, or else the only one that holds times."""
    for column in columns:
        if column.is_called(_TIME) and (column.has_dates or _is_clock(column.numbers)) and len(column.times):
            return column
    dated = [column for column in columns if column.has_dates or _has_rising_epochs(column)]
    return dated[0] if len(dated) == 1 and len(dated[0].times) else None


def guess_time_of_day(day: Column, columns: Collection[Column]) -> Column | None:
    """The column that completes one of dates alone."""
    clocks = [
        column for column in columns if column.mostly_matches(_TIME_OF_DAY) and column.is_called(".*time")
    ]
    only_days = day.cells.dtype == pl.String and day.has_dates and not day.mostly_matches(":")
    return clocks[0] if only_days and len(clocks) == 1 and not day.is_json else None


def guess_entity(columns: Collection[Column], whole: bool) -> Column | None:
    """The only one that is named like an entity, if it is filled in and each value repeats often."""
    named = [each for each in columns if each.is_called(_TEXT_ENTITY if each.numbers is None else _ENTITY)]
    if len(named) != 1 or named[0].cells.dtype.is_nested() or named[0].has_fractions:
        return None
    names = as_text(named[0].cells)
    fewest_rows = 50 if whole else 4  # for each entity; 50 is the shortest warm-up
    evident = len(names) > fewest_rows * names.n_unique() and names.count() >= 0.99 * len(names)
    return named[0] if evident else None


def why_left_out(column: Column, whole: bool) -> str | None:
    """None for a measurement."""
    cells, numbers = column.cells, column.numbers
    few = cells.n_unique() <= MAX_LEVELS
    if (column.is_called(_LABEL) and few and not column.has_fractions) or (
        column.is_called(_BINARY_LABEL) and numbers is not None and numbers.is_in([0.0, 1.0]).all()
    ):
        return "its name is that of a label (--label compares the verdicts with it)"
    if numbers is not None:
        if column.is_called(_ENTITY) and not column.has_fractions:
            return "its name is that of an id (--entity keeps a model for each)"
        return why_not_feature(column.name, numbers.to_list())
    if column.example is None:
        return (
            "it is empty" if whole else f"it is empty in the first {len(cells):,} rows (--features takes it)"
        )
    if column.has_dates:
        return f"it holds times, such as {column.example}" + (" (JSON needs ISO 8601)" * column.is_json)
    if cells.dtype != pl.String:
        return f"its type is {cells.dtype}"
    return f"it holds text, such as {column.example}" + (" (it could be --entity, or categorical)" * few)


def is_falling(values: pl.Series) -> bool:
    steps = values.diff()
    return (steps > 0).sum() < (steps < 0).sum() / 20


def _has_rising_epochs(column: Column) -> bool:
    numbers = column.numbers if column.is_called("column_1|.*(time|stamp|_at|_ts).*") else None
    return numbers is not None and (numbers > 1e9).all() and is_falling(-numbers)


def _is_clock(numbers: pl.Series | None) -> bool:
    """Epochs, or numbers that count up; not durations that happen to be called "time"."""
    return numbers is not None and ((numbers > 1e9).all() or is_falling(-numbers))
