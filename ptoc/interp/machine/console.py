"""Where a kernel prints."""

from dataclasses import dataclass

from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.findings import ExecutionPoint


@dataclass(slots=True)
class Console:
    """Text that starts a line is labelled with where and when it was printed."""

    is_muted: bool = False
    speaker: ExecutionPoint | None = None
    """The op that is printing."""
    _open: tuple[int | None, str] | None = None
    """The block and the core whose line has not ended."""

    def write(self, text: str) -> None:
        if self.is_muted or not text:
            return
        assert self.speaker is not None
        core = self.speaker.block, self.speaker.core
        if self._open != core:
            self.end_line()
            place = location_of(self.speaker.op)
            print(f"{place.file}:{place.line} " if place else "", end="")
            print(f"[{self.speaker.when}] ", end="")
        print(text, end="")
        self._open = None if text.endswith("\n") else core

    def end_line(self) -> None:
        if self._open:
            print()
            self._open = None
