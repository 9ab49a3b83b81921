"""Decides from a sample which columns are features, time, entity and label."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from stream_maha.connectors.files.dates import DATE, ISO, read_times, time_formats
from stream_maha.connectors.files.numbers import (
    MISSING,
    decimal_marks,
    doubtful_decimal,
    filled,
    read_numbers,
)
from stream_maha.connectors.files.texts import NORMAL_WORDS, as_text, read_labels
from stream_maha.errors import UserError, did_you_mean
from stream_maha.model.fields import why_not_feature
from stream_maha.model.options import MAX_LEVELS
from stream_maha.pipeline.settings import Settings

_TIME_NAME = r"(event_?|unix_?)?(ts|t|time|(time_?)?stamp|date(_?time)?|epoch)(_([mun]?s|utc))?|created_at"
_THING = (
    "entity|host|device|machine|server|service|node|pod|instance|container|merchant|asset|vehicle|station"
)
# A numeric column called "sensor" may well hold its readings.
_ENTITY_NAME = rf"({_THING})(_?(id|name|no))?|(sensor|pump|meter|unit|series)_?(id|name)"
_ENTITY_TEXT_NAME = rf"{_ENTITY_NAME}|sensor|pump|meter"
_LABEL_NAME = (
    r"(.*_)?(labels?|anomaly|anomalous|outlier|change_?point|fraud|ground_?truth)(_(flag|label|type))?|class"
)
_BINARY_LABEL_NAME = r"(is_?)?(y|y_true|target|truth|attack|fault|failure|anomaly|fraud|outlier|incident)"
_EVENTS_PER_ENTITY = 5


@dataclass
class Sample:
    """The first values of each column."""

    columns: dict[str, pl.Series]
    whole: bool  # there is no more input than this
    is_json: bool = False  # then numbers and times have only the spellings that the daemon reads
    delimiter: str | None = None


@dataclass(frozen=True)
class Hints:
    """What the user said about the input, beyond the settings."""

    label: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    guess_entity: bool = True
    guess_time: bool = True


@dataclass
class Roles:
    """What each column is, and how its values are spelled."""

    settings: Settings
    label: str | None
    decimals: dict[str, str]
    time_formats: list[str]
    guessed: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason


def choose_roles(sample: Sample, settings: Settings, hints: Hints) -> Roles:
    """Keeps what `settings` names, in the sample's own letter case, and chooses the rest."""
    settings = _respelled(settings, sample)
    label = _column(hints.label, sample) if hints.label else None
    if label in settings.fields:
        raise UserError(f"The label {label!r} has another role too, which would give the answers away.")
    if label in sample.columns:
        _check_labels(sample.columns[label])
    marks = decimal_marks(sample.columns, sample.delimiter)
    decimals = {name: hints.decimal or mark or "." for name, mark in marks.items()}
    numbers = {name: _numbers(cells, decimals[name], sample) for name, cells in sample.columns.items()}
    free = {name: cells for name, cells in sample.columns.items() if name not in (*settings.fields, label)}

    time, entity, options = settings.time, settings.entity, settings.options
    if time is None and hints.guess_time:
        time = _guess_time(free, numbers, sample.is_json)
    if entity is None and hints.guess_entity:
        entity = _guess_entity(free, numbers)
    reasons = {
        name: _why_not(free[name], numbers[name], sample) for name in free if name not in (time, entity)
    }
    if not options.features:
        options = replace(options, features=[name for name, reason in reasons.items() if reason is None])
        if not options.judged:
            found = "; ".join(f"{name!r} ({reason})" for name, reason in list(reasons.items())[:20])
            raise UserError(
                f"No column can be a feature. Left out: {found or 'none'}. Name some with --features."
            )
    for name in (*options.judged, *options.context):
        if name in marks and not sample.is_json:
            if numbers[name] is None and (example := _example(sample.columns[name])):
                raise UserError(
                    f"Column {name!r} holds text such as {example}. List it under events.categorical."
                )
            if not (hints.decimal or marks[name]):
                raise doubtful_decimal(sample.columns[name])
    if options.season and time is None:
        raise UserError(
            "A season needs each row's time, and no column was taken for it. Name one with --time."
        )

    formats = [ISO]
    if time in sample.columns and not sample.is_json:
        formats = [hints.time_format] if hints.time_format else time_formats(sample.columns[time])
    left_out = {
        name: reason or "not among the features given"
        for name, reason in reasons.items()
        if name not in options.inputs
    }
    guessed = {name for name in (time, entity) if name in free}
    return Roles(
        replace(settings, options=options, entity=entity, time=time),
        label,
        decimals,
        formats,
        guessed,
        left_out,
    )


def _respelled(settings: Settings, sample: Sample) -> Settings:
    def column(name: str) -> str:
        return name if name in settings.sparse else _column(name, sample)

    changes: dict[str, Any] = {}
    for option in ("features", "categorical", "context", "direction", "min_change"):
        value = getattr(settings.options, option)
        if isinstance(value, Mapping):
            changes[option] = {column(name): each for name, each in value.items()}
        elif isinstance(value, tuple):
            changes[option] = [column(name) for name in value]
    entity, time = (name and column(name) for name in (settings.entity, settings.time))
    return replace(settings, options=replace(settings.options, **changes), entity=entity, time=time)


def _column(name: str, sample: Sample) -> str:
    if name in sample.columns:
        return name
    alike = [column for column in sample.columns if _folded(column) == _folded(name)]
    if len(alike) == 1:
        return alike[0]
    suggestion = did_you_mean(name, sample.columns)
    if sample.is_json and not sample.whole and not suggestion:
        return name  # it may come later
    raise UserError(f"There is no column {name!r}. The input has {list(sample.columns)[:50]}.{suggestion}")


def _folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()


def _named(pattern: str, name: str) -> bool:
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
    return re.fullmatch(pattern, words) is not None


def _numbers(cells: pl.Series, decimal: str, sample: Sample) -> pl.Series | None:
    """The column's numbers, if they are at least half of its values."""
    if sample.is_json:
        numbers = cells.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        odd = numbers.is_null() & ~cells.str.to_lowercase().is_in(MISSING)
    elif cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean, pl.Duration):
        numbers, odd = read_numbers(cells, decimal)
    else:
        return None
    numbers = numbers.drop_nulls().drop_nans()
    return numbers if len(numbers) >= max(odd.sum(), 1) else None


def _is_dates(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return cells.str.contains(DATE).sum() > cells.count() / 2
    return cells.dtype in (pl.Datetime, pl.Date)


def _guess_time(
    free: dict[str, pl.Series], numbers: dict[str, pl.Series | None], is_json: bool
) -> str | None:
    dates = [name for name, cells in free.items() if _is_dates(cells) and (not is_json or _is_iso(cells))]
    named = [name for name in free if _named(_TIME_NAME, name)]
    for name in named:
        if name in dates or ((values := numbers[name]) is not None and _is_clock(values)):
            return name
    return dates[0] if len(dates) == 1 else None


def _is_clock(values: pl.Series) -> bool:
    """Epochs, or numbers that count up; not durations that happen to be called "time"."""
    steps = values.diff()
    return (values > 1e9).all() or (steps < 0).sum() < (steps > 0).sum() / 20


def _guess_entity(free: dict[str, pl.Series], numbers: dict[str, pl.Series | None]) -> str | None:
    """The only column that is named like an entity, is always filled in, and repeats."""
    named = [
        name for name in free if _named(_ENTITY_TEXT_NAME if numbers[name] is None else _ENTITY_NAME, name)
    ]
    if len(named) != 1 or free[named[0]].dtype.is_nested():
        return None
    names, values = as_text(free[named[0]]), numbers[named[0]]
    repeats = names.n_unique() <= len(names) / _EVENTS_PER_ENTITY and names.count() >= 0.99 * len(names)
    return named[0] if repeats and (values is None or _is_whole(values)) else None


def _is_whole(values: pl.Series) -> bool:
    return (values == values.round()).all()


def _why_not(cells: pl.Series, values: pl.Series | None, sample: Sample) -> str | None:
    name, few = cells.name, cells.n_unique() <= MAX_LEVELS
    if _named(_LABEL_NAME, name) and few and (values is None or _is_whole(values)):
        return "a label, by its name (--label compares the verdicts with it)"
    if values is not None:
        if _named(_BINARY_LABEL_NAME, name) and values.is_in([0.0, 1.0]).all():
            return "a label, by its name (--label compares the verdicts with it)"
        if _named(_ENTITY_NAME, name) and _is_whole(values):
            return "an id, by its name (--entity keeps a model for each)"
        return why_not_feature(name, values.to_list())
    if _is_dates(cells):
        return "a time that is not in ISO 8601" if sample.is_json and not _is_iso(cells) else "a time"
    if not (example := _example(cells)):
        return (
            "empty"
            if sample.whole
            else f"empty in the first {len(cells):,} rows (--features takes it even so)"
        )
    if cells.dtype != pl.String:
        return f"of type {cells.dtype}"
    return f"text, such as {example}" + (" (it could be --entity, or categorical)" if few else "")


def _is_iso(cells: pl.Series) -> bool:
    return bool(np.isfinite(read_times(cells.drop_nulls()[:100], [ISO], "UTC", ".")).any())


def _example(cells: pl.Series) -> str | None:
    values = filled(cells)
    return repr(str(values[0])[:40]) if len(values) else None


def _check_labels(cells: pl.Series) -> None:
    marks = cells.cast(pl.String).unique(maintain_order=True)
    if read_labels(marks).all() and (len(marks) > 1 or marks.cast(pl.Float64, strict=False).has_nulls()):
        raise UserError(
            f"The label {cells.name!r} has the values {marks[:5].to_list()}, and none of them means normal. "
            f"Mark normal rows with 0, an empty cell, or one of {', '.join(NORMAL_WORDS[:3])}."
        )
