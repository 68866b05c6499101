"""Copies of the caller's arrays, which go to a temporary file when they are large."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ptoc.diagnostics import ExecutionError
from ptoc.interp.machine.values import Array, HostArray

_IN_MEMORY_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20


class Snapshot:
    def __init__(self, buffers: Sequence[HostArray], file: IO[bytes] | None) -> None:
        self._buffers = buffers
        self._file = file
        self._copies = {} if file else {buffer: buffer.bytes.copy() for buffer in buffers}
        if file:
            file.writelines(buffer.bytes.data for buffer in buffers)
            file.flush()

    def restore(self) -> None:
        for _, _, chunk, saved in self._chunks():
            chunk[:] = saved

    def first_change(self) -> tuple[HostArray, int] | None:
        """The first byte of the arrays that is no longer what it was."""
        for buffer, start, chunk, saved in self._chunks():
            if (changed := chunk != saved).any():
                return buffer, start + int(changed.argmax())
        return None

    def _chunks(self) -> Iterator[tuple[HostArray, int, Array, Array]]:
        """Each piece of each array, where it starts, and what it held."""
        if self._file:
            self._file.seek(0)
        for buffer in self._buffers:
            for start in range(0, len(buffer.bytes), _CHUNK_BYTES):
                chunk = buffer.bytes[start : start + _CHUNK_BYTES]
                if self._file:
                    saved = np.frombuffer(self._file.read(len(chunk)), np.uint8)
                else:
                    saved = self._copies[buffer][start : start + _CHUNK_BYTES]
                yield buffer, start, chunk, saved


@contextmanager
def snapshot(buffers: Sequence[HostArray]) -> Generator[Snapshot]:
    is_large = sum(len(buffer.bytes) for buffer in buffers) > _IN_MEMORY_BYTES
    with ExitStack() as stack:
        try:
            saved = Snapshot(buffers, stack.enter_context(TemporaryFile()) if is_large else None)
        except OSError as error:
            names = ", ".join(buffer.name for buffer in buffers)
            message = f"the checks cannot copy {names} to a temporary file: {error.strerror}"
            help = "set TMPDIR to a folder that has room, or turn the checks off"
            with suppress(OSError):
                stack.close()
            raise ExecutionError(None, message, help=help) from None
        yield saved
