"""A file or standard input, compressed or not, as blocks of whole lines."""

import bz2
import codecs
import gzip
import lzma
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from queue import Empty, Queue
from shutil import copyfileobj
from tempfile import TemporaryFile
from threading import Thread
from time import monotonic
from typing import IO, Any, cast

import numpy as np

from stream_maha.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 2 << 20
MAX_LINE_BYTES = 64 << 20
PAUSE_SECONDS = 0.5
_READ_ERRORS = (
    OSError,
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstd.ZstdError,
)


class Stream:
    """The bytes of `path`, or of standard input for "-". Whatever it opens is closed with `stack`."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.name = "standard input" if path == "-" else path
        self._stack = stack
        try:
            self._raw = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
            status = os.fstat(self._raw.fileno())
            self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
            if self.size is not None:  # closing a pipe would wait for the thread that is reading it
                stack.enter_context(self._raw)
            self._file = self._unpacked()
            self._start = self._file.peek(4)[:4]
        except _READ_ERRORS as error:
            raise self._unreadable(error) from None
        self.blocks = self._blocks()

    @property
    def is_parquet(self) -> bool:
        return bool(self._start == b"PAR1")

    def share_read(self) -> float | None:
        """How far reading has come, from 0 to 1. None for a pipe."""
        return os.lseek(self._raw.fileno(), 0, os.SEEK_CUR) / self.size if self.size else None

    def seekable(self) -> IO[bytes]:
        """The content as an ordinary file: a temporary copy if it is piped or compressed."""
        if self.size is not None and self._file is self._raw:
            return cast(IO[bytes], self._raw)
        try:
            return self._copy(self._file)
        except _READ_ERRORS as error:
            raise self._unreadable(error) from None

    def look_ahead(self, fewest_lines: int) -> tuple[bytes, bool]:
        """Take the first of `blocks`, and say whether there are no more. A slow pipe gets a moment."""
        start, lines, deadline = b"", 0, monotonic() + PAUSE_SECONDS
        for block in self.blocks:
            start += block
            lines += block.count(b"\n", 0, BLOCK_BYTES // 8)
            if len(start) > BLOCK_BYTES // 2 or (lines >= fewest_lines and monotonic() > deadline):
                return start, False
        return start, True

    def _blocks(self) -> Iterator[bytes]:
        """Whole lines of UTF-8, each ended by a line feed. An empty block means that a pipe has paused."""
        rest = b""
        for chunk in self._chunks():
            if b"\r" in chunk:
                chunk = _with_line_feeds(chunk)
            end = chunk.rfind(b"\n") + 1
            if end:
                yield (rest + memoryview(chunk)[:end]).removeprefix(codecs.BOM_UTF8)
                rest = b""
            elif not chunk:
                yield b""
            rest += chunk[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise UserError(
                    f"{self.name} has a line of over {MAX_LINE_BYTES >> 20} MB. Give each row a line."
                )
        if rest:
            yield rest.removeprefix(codecs.BOM_UTF8) + b"\n"

    def _chunks(self) -> Iterator[bytes]:
        read = self._file.read1 if self.size is None else self._file.read
        chunks: Iterator[bytes] = iter(lambda: read(BLOCK_BYTES), b"")
        if self._start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16"))
        try:
            yield from _as_they_arrive(chunks) if self.size is None else chunks
        except _READ_ERRORS as error:
            raise self._unreadable(error) from None

    def _unpacked(self) -> Any:
        openers: dict[bytes, Callable[[Any], Any]] = {
            b"\x1f\x8b": gzip.open,
            b"BZh": bz2.open,
            b"\xfd7zXZ": lzma.open,
            b"\x28\xb5\x2f\xfd": zstd.open,
            b"PK\x03\x04": self._only_member,
        }
        for magic, opener in openers.items():
            if self._raw.peek(len(magic)).startswith(magic):
                return opener(self._raw)
        return self._raw

    def _only_member(self, file: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(file if self.size else self._copy(file))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise UserError(
                f"{self.name} is a workbook or an archive of {len(names)} files. Save one table as CSV."
            )
        return archive.open(names[0])

    def _copy(self, file: IO[bytes]) -> IO[bytes]:
        copy = self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        copyfileobj(file, copy)
        copy.seek(0)
        return copy

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}.")


def _with_line_feeds(chunk: bytes) -> bytes:
    """A CRLF that is split between two chunks adds only a blank line."""
    data = np.frombuffer(chunk, np.uint8)
    if (data.take(np.flatnonzero(data == ord("\r")) + 1, mode="clip") == ord("\n")).all():
        return chunk.replace(b"\r", b"")  # several times faster
    return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _as_they_arrive(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Joins the small reads of a busy pipe, and never waits when there is something to hand on."""
    queue: Queue[bytes | Exception | None] = Queue(maxsize=32)

    def pump() -> None:
        try:
            for chunk in chain(chunks, [None]):
                queue.put(chunk)
        except Exception as error:
            queue.put(error)

    Thread(target=pump, daemon=True).start()
    while True:
        try:
            items = [queue.get(timeout=PAUSE_SECONDS)]
        except Empty:
            yield b""
            continue
        items += [queue.get() for _ in range(queue.qsize())]
        if joined := b"".join(item for item in items if isinstance(item, bytes)):
            yield joined
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return
