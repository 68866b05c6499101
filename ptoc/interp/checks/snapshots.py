"""Copies of the caller's arrays, which go to a temporary file when they are large."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from ptoc.interp.values import Array, Buffer

_IN_MEMORY_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20


class Snapshot:
    def __init__(self, buffers: Sequence[Buffer], file: IO[bytes]) -> None:
        self._buffers = buffers
        self._file = file
        for _, _, chunk in self._chunks():
            file.write(chunk.data)

    def restore(self) -> None:
        for _, _, chunk in self._chunks():
            chunk[:] = self._read(len(chunk))

    def first_change(self) -> tuple[Buffer, int] | None:
        """The first byte of the arrays that is no longer what it was."""
        for buffer, start, chunk in self._chunks():
            if (changed := chunk != self._read(len(chunk))).any():
                return buffer, start + int(changed.argmax())
        return None

    def _chunks(self) -> Iterator[tuple[Buffer, int, Array]]:
        self._file.seek(0)
        for buffer in self._buffers:
            for start in range(0, len(buffer.bytes), _CHUNK_BYTES):
                yield buffer, start, buffer.bytes[start : start + _CHUNK_BYTES]

    def _read(self, count: int) -> Array:
        return np.frombuffer(self._file.read(count), np.uint8)


@contextmanager
def snapshot(buffers: Sequence[Buffer]) -> Generator[Snapshot]:
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        yield Snapshot(buffers, file)
