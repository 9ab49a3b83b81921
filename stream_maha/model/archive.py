"""The format of saved models and snapshots: versioned plain arrays with a checksum, never pickles.

Little-endian: 8 bytes of magic, a u32 version, a u32 header length, a JSON header, each array's bytes in
the header's order, and a u32 CRC-32 of all that came before.
"""

import json
import math
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_maha.errors import UserError

VERSION = 1
_MAGIC = b"STRMMAHA"
_PREFIX = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<I")

Arrays = Mapping[str, NDArray[Any]]


class ArchiveError(UserError):
    """The bytes are not a whole archive that this version can read."""


def pack(meta: Mapping[str, Any], arrays: Arrays) -> list[memoryview]:
    """The archive in pieces. They share memory with `arrays`, so write them before those change."""
    layout = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps({"meta": meta, "arrays": layout}).encode()
    pieces = [memoryview(_PREFIX.pack(_MAGIC, VERSION, len(header)) + header)]
    pieces += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays.values()]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [*pieces, memoryview(_CHECKSUM.pack(checksum))]


def unpack(data: bytes | bytearray | memoryview, name: str) -> tuple[dict[str, Any], Arrays]:
    """The metadata, and arrays that are views of `data`. `name` says what is being read, for errors."""
    view = memoryview(data)
    if view[: len(_MAGIC)] != _MAGIC[: len(view)]:
        raise ArchiveError(f"{name} is not a stream_maha model or snapshot. Check the path.")
    body, checksum = view[: -_CHECKSUM.size], view[-_CHECKSUM.size :]
    if len(body) < _PREFIX.size or checksum != _CHECKSUM.pack(zlib.crc32(body)):
        raise ArchiveError(f"{name} is truncated or corrupt: its checksum is wrong. Use another copy.")
    _, version, header_size = _PREFIX.unpack_from(body)
    if version > VERSION:
        raise ArchiveError(
            f"{name} has format {version} and this release reads {VERSION}. Upgrade stream-maha."
        )
    position = _PREFIX.size + header_size
    header = json.loads(bytes(body[_PREFIX.size : position]))
    arrays = {}
    for array_name, dtype, shape in header["arrays"]:
        arrays[array_name] = np.frombuffer(body, dtype, math.prod(shape), position).reshape(shape)
        position += arrays[array_name].nbytes
    return header["meta"], arrays
