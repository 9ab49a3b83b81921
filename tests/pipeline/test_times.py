import math
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_maha.errors import UserError
from stream_maha.pipeline.batches import Spans
from stream_maha.pipeline.decoding.timestamps import read_times
from stream_maha.schema.times import epoch_seconds, to_seconds

NOON = 1_743_336_000  # 2025-03-30T12:00:00Z, hours after Berlin's clocks went forward


@pytest.mark.parametrize(
    "value",
    [
        NOON,
        NOON * 1e3,
        NOON * 10**6,
        np.int64(NOON * 10**9),
        f"{NOON}000",
        f" {NOON}.0 ",
        "2025-03-30T12:00:00Z",
        "2025-03-30t12:00:00z",
        "2025-03-30 07:00:00-05:00",
        "20250330T120000Z",
        "2025-03-30T14:00",
        datetime(2025, 3, 30, 14),
        datetime(2025, 3, 30, 12, tzinfo=UTC),
        np.datetime64("2025-03-30T14:00:00.000000000"),
        pd.Timestamp("2025-03-30 14:00"),
    ],
)
def test_every_form_of_one_moment(value):
    assert to_seconds(value, "Europe/Berlin") == NOON


def test_a_date_is_its_midnight():
    assert to_seconds(date(2025, 3, 30)) == to_seconds("2025-03-30") == NOON - 12 * 3600


@pytest.mark.parametrize("value", [None, "", math.nan, pd.NaT, np.datetime64("NaT")])
def test_missing_times(value):
    assert math.isnan(to_seconds(value))


@pytest.mark.parametrize("value", ["noon", "2025-02-30", True, math.inf, 10**400, [1]])
def test_other_values_are_refused(value):
    with pytest.raises(UserError, match="ISO 8601"):
        to_seconds(value)


def test_epochs_in_bulk():
    seconds = epoch_seconds([NOON, NOON * 1e3, NOON * 1e6, NOON * 1e9, 0, -5, math.nan, math.inf, 1e20])
    np.testing.assert_array_equal(seconds, [NOON] * 4 + [0, -5] + [math.nan] * 3)


@st.composite
def time_texts(draw):
    zones = st.none() | st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
    moment = draw(st.datetimes(datetime(1965, 1, 1), datetime(2105, 1, 1), timezones=zones))
    text = moment.isoformat(draw(st.sampled_from("T ")), draw(st.sampled_from(["seconds", "microseconds"])))
    at = draw(st.integers(0, 40))
    return text[:at] + draw(st.text("0123456789:-+.Z", max_size=2)) + text[at + draw(st.integers(0, 1)) :]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(time_texts() | st.integers(0, 10**21).map(str), max_size=10),
    st.sampled_from(["UTC", "Europe/Berlin", "Australia/Lord_Howe"]),
)
def test_compiled_reading_equals_the_standard_library(texts, zone):
    def expected(text):
        try:
            return to_seconds(text, zone)
        except UserError:
            return math.inf

    texts += ["2025-03-30T02:30:00", "2025-10-26 02:30:00.123456789", "2024-02-29T00:00:00+0530", ""]
    np.testing.assert_array_equal(read_times(Spans.from_texts(texts), zone), list(map(expected, texts)))
