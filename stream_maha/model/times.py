"""Times in every form that users bring, as epoch seconds."""

import math
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from stream_maha.errors import UserError
from stream_maha.model.arrays import Floats

# 1e11 is the year 5138 in seconds and 1973 in milliseconds, and so on for each finer unit.
_UNIT_LIMITS = (1e11, 1e14, 1e17, 1e20)
_UNITS_PER_SECOND = (1.0, 1e3, 1e6, 1e9)
_LIMITS, _DIVISORS = np.array(_UNIT_LIMITS), np.array([*_UNITS_PER_SECOND, math.nan])


def to_seconds(value: object, timezone: str = "UTC") -> float:
    """Read a datetime, ISO 8601 text, or an epoch in s, ms, µs or ns. NaN if the value is missing.

    A time without a UTC offset is in `timezone`.
    """
    moment = _parse(value) if isinstance(value, str) else value
    if moment is None or moment != moment:
        return math.nan
    if isinstance(moment, float | int | Real | Decimal) and not isinstance(moment, bool):
        for limit, per_second in zip(_UNIT_LIMITS, _UNITS_PER_SECOND, strict=True):
            if -limit < moment < limit:
                return float(moment) / per_second
    elif isinstance(moment, np.datetime64):
        return float((moment - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    elif isinstance(moment, date):
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).timestamp()
    raise UserError(
        f"{value!r:.80} is not a time. Use ISO 8601 text such as '2025-03-30T09:00:00Z', "
        "or an epoch number in s, ms, µs or ns."
    )


def epoch_seconds(epochs: ArrayLike) -> Floats:
    """Epoch numbers in s, ms, µs or ns, each told by its magnitude. NaN where one is too large for any."""
    numbers = np.asarray(epochs, np.float64)
    seconds: Floats = numbers / _DIVISORS[_LIMITS.searchsorted(np.abs(numbers), "right")]
    return seconds


def _parse(text: str) -> object:
    text = text.strip()
    with suppress(ValueError):
        # Digits alone are an epoch, though some would pass for a date without dashes.
        return (
            datetime.fromisoformat(text.upper()) if text[4:5] == "-" or "T" in text else float(text or "nan")
        )
    return text
