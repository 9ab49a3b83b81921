"""Columns of text: entities, categories and labels."""

import numpy as np
import polars as pl

from stream_maha.connectors.files.numbers import MISSING
from stream_maha.kernels import Bools, Floats
from stream_maha.pipeline.batches import Spans
from stream_maha.schema.levels import LevelNames, encode_levels

NORMAL_WORDS = ("normal", "false", "no", "n", "f", "ok", "good", "benign", "inlier", "healthy", "nominal")


def as_text(cells: pl.Series) -> pl.Series:
    """Without the spaces around each, and null where nothing is left."""
    text = cells.cast(pl.String).str.strip_chars(" \t\0")
    return text.set(text == "", None)


def as_spans(cells: pl.Series) -> Spans:
    text = cells.cast(pl.String)
    lengths = text.str.len_bytes().fill_null(0).cast(pl.Int64).to_numpy()
    ends = lengths.cumsum()
    starts = np.where(text.is_null().to_numpy(), -1, ends - lengths)
    return Spans(np.frombuffer(text.str.join().item().encode(), np.uint8), starts, ends)


def level_codes(cells: pl.Series, names: LevelNames) -> Floats:
    text = as_text(cells)
    levels = text.drop_nulls().unique()
    codes = pl.Series(encode_levels(levels, names))
    return text.replace_strict(levels, codes, default=None, return_dtype=pl.Float64).to_numpy()


def read_labels(cells: pl.Series) -> Bools:
    """True for anything but zero, a missing value or a word that means normal."""
    text = cells.cast(pl.String)
    marks = text.drop_nulls().unique()
    words = marks.str.to_lowercase().str.strip_chars().str.strip_chars_end(".")
    normal = words.is_in(MISSING + NORMAL_WORDS) | words.str.contains(r"^-?0+([.,]0*)?(e[-+]0+)?$")
    return text.is_in(marks.filter(~normal).to_list()).fill_null(False).to_numpy()
