"""Numbers as people and spreadsheets write them."""

from collections.abc import Mapping

import polars as pl

from stream_maha.errors import UserError

MISSING = ("", "-", "--", "?", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", "nil", "\\n")
FLAGS = {"true": "1", "false": "0"}
_ORNAMENT = r"[$€£¥\s'’]|%$"
_BOOKKEEPING_MINUS = r"^\(([\d.,]+)\)$|^([\d.,]+)-$"
_WITH_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[-+]?\d+)?$"
_WITH_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[-+]?\d+)?$"


def read_numbers(cells: pl.Series, decimal: str) -> tuple[pl.Series, pl.Series]:
    """The cells as floats, and a mask of those that hold something other than a number or a missing value.

    `decimal` settles only what could be read either way, such as 1,234.
    """
    if cells.dtype != pl.String:
        cells = cells.dt.total_nanoseconds() / 1e9 if cells.dtype == pl.Duration else cells
        return cells.cast(pl.Float64), pl.repeat(False, len(cells), eager=True)
    plain = cells.str.replace(",", ".", literal=True) if decimal == "," else cells
    numbers = plain.cast(pl.Float64, strict=False)
    odd = numbers.is_null() & cells.is_not_null()
    if decimal == ",":
        odd |= cells.str.contains(".", literal=True).fill_null(False)
    if odd.any():
        rows = odd.arg_true()
        text = _bare(cells[rows])
        retried = _respelled(text, decimal).cast(pl.Float64, strict=False)
        numbers.scatter(rows, retried)
        odd.scatter(rows, retried.is_null() & ~text.is_in(MISSING))
    return numbers, odd


def filled(cells: pl.Series) -> pl.Series:
    """Without the missing values."""
    if cells.dtype == pl.String:
        return cells.filter(~cells.str.strip_chars().str.to_lowercase().is_in(MISSING))
    return cells.drop_nans().drop_nulls() if cells.dtype.is_float() else cells.drop_nulls()


def decimal_marks(sample: Mapping[str, pl.Series], delimiter: str | None) -> dict[str, str | None]:
    """Each column's decimal mark, by its own cells or else by the others'. None where it is in doubt."""
    marks: dict[str, str] = {}
    either_way: dict[str, pl.Series] = {}
    for cells in sample.values():
        if cells.dtype != pl.String or not cells.str.contains(r"\d[.,]\d").any():
            continue
        text = _bare(cells)
        point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
        lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
        if lead and (point | comma).sum() > text.count() / 2:
            marks[cells.name] = "." if lead > 0 else ","
        elif (point & comma).any():
            either_way[cells.name] = text.filter(point & comma)
    if marks:
        usual = max(".,", key=list(marks.values()).count)
        return {name: marks.get(name, usual) for name in sample}
    return {name: _likely_mark(either_way[name], delimiter) if name in either_way else "." for name in sample}


def _likely_mark(text: pl.Series, delimiter: str | None) -> str | None:
    """For numbers such as 1,234 and 1.234, with nothing else in the file to go by."""
    mark = "," if text.str.contains(",").any() else "."
    if delimiter in (";", "\t") and text.str.contains(r"^[-+]?[1-9]\d\d$").any():
        return None  # beside 999, a thousands mark is likely, and a wrong guess would be a cliff in the data
    return None if mark == "," and delimiter != ";" else mark


def doubtful_decimal(cells: pl.Series) -> UserError:
    example = cells.filter(cells.str.contains(r"\d[.,]\d{3}"))[0]
    return UserError(
        f"In column {cells.name!r}, the mark in {example!r} may be for decimals or for thousands. "
        "Give the decimal mark: --decimal , or --decimal ."
    )


def _bare(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.to_lowercase().str.strip_chars().replace(FLAGS)
    # A space groups thousands only before three digits: "12 5" is not 125.
    spaced_out = text.str.contains(r"\d\s+(\d{1,2}|\d{4,})(\D|$)")
    text = text.zip_with(spaced_out.fill_null(True), text.str.replace_all(_ORNAMENT, ""))
    return text.str.replace("−", "-").str.replace(_BOOKKEEPING_MINUS, "-$1$2")


def _respelled(text: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    readings = [
        pl.when(cell.str.contains(_WITH_POINT)).then(cell.str.replace_all(",", "")),
        pl.when(cell.str.contains(_WITH_COMMA)).then(cell.str.replace_all(r"\.", "").str.replace(",", ".")),
    ]
    return text.to_frame().select(pl.coalesce(*readings[:: 1 if decimal == "." else -1], cell)).to_series()
