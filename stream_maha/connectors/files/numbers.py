"""Numbers as people and spreadsheets write them."""

from collections.abc import Mapping

import polars as pl

from stream_maha.errors import UserError

MISSING = ("", "-", "--", "?", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", "nil", "\\n")
_FLAGS = {"true": "1", "false": "0"}
_ORNAMENT = r"^[$€£¥]|[$€£¥%]$|[\s'’]"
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
    marks, doubtful = {}, {}
    for cells in sample.values():
        if cells.dtype != pl.String or not cells.str.contains(r"\d[.,]\d").any():
            continue
        text = _bare(cells)
        point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
        lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
        if lead and (point | comma).sum() > text.count() / 2:
            marks[cells.name] = "." if lead > 0 else ","
        doubtful[cells.name] = (point & comma & text.str.contains(",")).any()
    usual = max(".,", key=list(marks.values()).count) if marks else None
    if usual is None and delimiter == ";" and any(doubtful.values()):
        usual = ","
    return {name: marks.get(name, usual or (None if doubtful.get(name) else ".")) for name in sample}


def doubtful_decimal(cells: pl.Series) -> UserError:
    example = cells.filter(cells.str.contains(","))[0]
    return UserError(
        f"In column {cells.name!r}, {example!r} may have a decimal comma or a thousands comma. "
        "Give the decimal mark: --decimal , or --decimal ."
    )


def _bare(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.to_lowercase().str.strip_chars().replace(_FLAGS)
    # A space groups thousands only before three digits: "12 5" is not 125.
    spaced_out = text.str.contains(r"\d\s+(\d{1,2}|\d{4,})(\D|$)")
    return text.zip_with(spaced_out.fill_null(True), text.str.replace_all(_ORNAMENT, "")).str.replace(
        "−", "-"
    )


def _respelled(text: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    readings = [
        pl.when(cell.str.contains(_WITH_POINT)).then(cell.str.replace_all(",", "")),
        pl.when(cell.str.contains(_WITH_COMMA)).then(cell.str.replace_all(r"\.", "").str.replace(",", ".")),
    ]
    return text.to_frame().select(pl.coalesce(*readings[:: 1 if decimal == "." else -1], cell)).to_series()
