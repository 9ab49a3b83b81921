"""What a column is, where the user has not said."""

from collections.abc import Collection

import polars as pl

from stream_maha.connectors.files.dates import COMPACT
from stream_maha.connectors.files.sample import Column
from stream_maha.connectors.files.texts import as_text
from stream_maha.model.options import MAX_LEVELS
from stream_maha.schema.roles import why_not_feature

_TIME = r"(event_?|unix_?)?(ts|t|time|(time_?)?stamp|date(_?time)?|epoch)(_([mun]?s|utc))?|created_at"
_THING = "entity|host|device|machine|server|service|node|pod|instance|container|merchant|vehicle|station"
_ENTITY = rf"({_THING})(_?(id|name|no))?|(sensor|pump|meter|unit|series|asset)_?(id|name)"
_TEXT_ENTITY = rf"{_ENTITY}|sensor|pump|meter|asset"  # with numbers, these may hold readings
_LABEL = r"(.*_)?(labels?|anomaly|anomalous|outlier|change_?point|fraud|ground_?truth)(_(flag|type))?|class"
_BINARY_LABEL = r"(is_?)?(y|y_true|target|truth|attack|fault|failure|anomaly|fraud|outlier|incident)"
_ID = (
    rf"id_.*|.*_(no|nr|number|key|code)|({_THING}|user|customer|account|order|session|event|record|sensor)id"
)
_CALENDAR = r"year|month|week|day|hour|minute|weekday|day_?of_?(week|month|year)"
_COUNTER = (
    r"|[in]|n[or]|num|number|line|row.*|record|sample|step|time_?step|tick|cycle|frame|iteration|offset"
)
_INDEX = r"index(_level_\d+)?|unnamed(_\d+)*"  # as pandas names them
_ELAPSED = r"(.*_)?(time|elapsed|secs?|seconds|millis)(_.*)?"
_TIME_OF_DAY = r"^\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?( [AaPp][Mm])?\s*$"


def guess_time(columns: Collection[Column]) -> Column | None:
    """The first that is named like a time and reads as one, or else the only one with times in order."""
    for column in columns:
        if column.is_called(_TIME) and (column.has_dates or _is_clock(column.numbers)) and len(column.times):
            return column
    dated = [column for column in columns if column.has_dates or _has_rising_epochs(column)]
    in_order = len(dated) == 1 and (is_falling(dated[0].times) or is_falling(-dated[0].times))
    return dated[0] if in_order else None


def guess_time_of_day(day: Column, columns: Collection[Column]) -> Column | None:
    """The column that completes one of dates alone."""
    if day.is_json or day.cells.dtype != pl.String or not day.has_dates or day.mostly_matches(":"):
        return None
    clocks = [each for each in columns if each.is_called(".*time") and each.mostly_matches(_TIME_OF_DAY)]
    return clocks[0] if len(clocks) == 1 else None


def guess_entity(columns: Collection[Column], keys: Collection[str], whole: bool) -> Column | None:
    """The one that holds the messages' keys, or the only one named like an entity, if its values repeat."""
    named = [each for each in columns if each.is_called(_TEXT_ENTITY if each.numbers is None else _ENTITY)]
    for column in columns if keys else ():
        is_key = len(set(column.cells) & set(keys)) >= 0.9 * max(len(keys), column.cells.n_unique())
        if is_key and (len(column.cells) >= 2 * len(keys) or any(column is each for each in named)):
            return column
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
        column.is_called(_BINARY_LABEL) and numbers is not None and numbers.is_in([-1.0, 0.0, 1.0]).all()
    ):
        return "its name is that of a label (--label compares the verdicts with it)"
    if numbers is not None:
        return _why_not_measured(column, numbers) or why_not_feature(column.name, numbers[:1000].to_list())
    if column.example is None:
        return (
            "it is empty" if whole else f"it is empty in the first {len(cells):,} rows (--features takes it)"
        )
    if column.has_dates:
        return f"it holds times, such as {column.example}"
    if cells.dtype != pl.String:
        return f"its type is {cells.dtype}"
    if column.has_some_numbers:
        return "under half of its values are numbers (--features takes it, with the rest as missing)"
    use = " (it could be --entity, or categorical)" * few or " (it could be --entity)" * column.is_called(
        _ENTITY
    )
    return f"it holds text, such as {column.example}{use}"


def _why_not_measured(column: Column, numbers: pl.Series) -> str | None:
    """The bookkeeping columns of exports. Those that count may have gaps, repeats and restarts."""
    if column.is_called(_ELAPSED) and is_falling(-numbers):
        return "it rises like a clock"
    if column.has_fractions:
        return None
    if column.is_called(_ENTITY):
        return "its name is that of an id (--entity keeps a model for each)"
    if column.is_called(_ID):
        return "its name is that of an id"
    if column.is_called(_CALENDAR) or column.cells.cast(pl.String).str.contains(COMPACT).all():
        return "it is a date, or part of one"
    if column.is_called(_INDEX) or (column.is_called(_COUNTER) and is_falling(-numbers)):
        return "it is a row number"
    return None


def is_falling(values: pl.Series) -> bool:
    steps = values.diff()
    return (steps < 0).sum() > max(20 * (steps > 0).sum(), 4)


def _has_rising_epochs(column: Column) -> bool:
    numbers = column.numbers if column.is_called("column_1|unnamed|.*(time|stamp|_at|_ts).*") else None
    return numbers is not None and (numbers > 1e9).all() and is_falling(-numbers)


def _is_clock(numbers: pl.Series | None) -> bool:
    """Epochs, or numbers that count up; not durations that happen to be called "time"."""
    return numbers is not None and ((numbers > 1e9).all() or is_falling(-numbers))
