"""A detector in a file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from stream_maha.errors import UserError
from stream_maha.model.bank import Bank
from stream_maha.model.options import Options
from stream_maha.state import archive

_BY_FEATURE = ("direction", "min_change")


class Contents(NamedTuple):
    parameters: dict[str, Any]
    first_events: list[dict[Any, Any]]  # while the features are still being worked out
    left_out: dict[Any, str]
    bank: Bank | None


def write(path: Path, contents: Contents) -> None:
    parameters, bank = dict(contents.parameters), contents.bank
    for name in _BY_FEATURE:  # as pairs, because JSON would turn a column's number into text
        if isinstance(parameters[name], dict):
            parameters[name] = list(parameters[name].items())
    for name in bank.options.inputs if bank else (name for event in contents.first_events for name in event):
        if not isinstance(name, str | int | float):
            raise UserError(f"The field name {name!r} cannot be saved. Name fields with text or numbers.")
    bank_meta, arrays = bank.export() if bank else (None, {})
    meta = {
        "detector": parameters,
        "first_events": [list(event.items()) for event in contents.first_events],
        "left_out": list(contents.left_out.items()),
        "features": bank and bank.options.features,
        "bank": bank_meta,
    }
    pieces, partial = archive.pack(meta, arrays), path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Contents:
    meta, arrays = archive.unpack(path.read_bytes(), str(path))
    if "detector" not in meta:
        raise UserError(f"{path} is a partition's snapshot, not a saved detector. Try `stream-maha inspect`.")
    parameters, bank = meta["detector"], None
    for name in _BY_FEATURE:
        if isinstance(parameters[name], list):
            parameters[name] = dict(parameters[name])
    if meta["bank"] is not None:
        options = Options(**{name: value for name, value in parameters.items() if name != "time"})
        bank = Bank(replace(options, features=meta["features"]))
        bank.restore(meta["bank"], arrays)
    return Contents(parameters, list(map(dict, meta["first_events"])), dict(meta["left_out"]), bank)
