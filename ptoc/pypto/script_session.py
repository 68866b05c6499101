"""All the runs of one script, or of one session of pytest, and what is said of them at the end."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ptoc.diagnostics import CompileError, PtocError, user_facing
from ptoc.dialects.module import Module, target_named
from ptoc.interp.runtime.launch import Progress
from ptoc.passes.pipeline import run_pipeline
from ptoc.pypto.kernel_text import read_kernel, with_source
from ptoc.pypto.orchestration import KernelSource, Orchestration
from ptoc.pypto.runner import Runner
from ptoc.pypto.stand_in import REPAIRS, is_in_use

_COMPILED_KERNELS = 256

ProgressLine = Callable[[str], AbstractContextManager[Progress | None]]


@dataclass
class _Row:
    launches: int = 0
    blocks: int = 0
    microseconds: float = 0
    """As if every launch of a run took as long as its first."""


class Session:
    def __init__(self, progress_line: ProgressLine = lambda _: nullcontext()) -> None:
        self.errors = list[PtocError]()
        self._progress_line = progress_line
        self._warnings = dict[str, None]()
        self._stands_in = is_in_use()
        self._rows = dict[str, _Row]()
        self._compiled = lru_cache(_COMPILED_KERNELS)(self._compile)

    @user_facing
    def execute(self, program: Orchestration, arch: str, arguments: Sequence[Any]) -> None:
        with self._progress_line(program.name) as progress:
            runner = Runner(program, target_named(arch), self._kernel, progress)
            try:
                runner.run(arguments)
            except PtocError as error:
                error.diagnostic = with_source(error.diagnostic)
                self.errors.append(error)
                raise
            finally:
                self._note(runner)

    def _kernel(self, source: KernelSource) -> Module:
        try:
            text = source.path.read_text(encoding="utf-8")
        except OSError as error:
            raise CompileError(None, f"cannot read {source.path}: {error.strerror}") from None
        return self._compiled(text, source)

    def _compile(self, text: str, source: KernelSource) -> Module:
        """As the build for hardware would: ptoas repairs and flushes nothing, and moves no tile."""
        loops = dict(zip(source.functions, source.loops, strict=False))
        module = read_kernel(text, str(source.path), loops=loops)
        run_pipeline(module, replan=self._stands_in, repairs=REPAIRS if self._stands_in else "none")
        return module

    def _note(self, runner: Runner) -> None:
        for warning in runner.warnings:
            self._warnings[str(with_source(warning))] = None
        for kernel, tally in runner.tallies.items():
            if tally.launches:
                row = self._rows.setdefault(kernel.name, _Row())
                row.launches += tally.launches
                row.blocks += tally.blocks
                row.microseconds += tally.launches * (tally.microseconds or 0)

    def summary(self, most: int | None = None) -> list[str]:
        """The warnings, and a table of the `most` costly kernels."""
        rows = sorted(self._rows.items(), key=lambda item: -item[1].microseconds)
        table = [("kernel", "launches", "blocks", "modelled us each")] * bool(rows) + [
            (
                name,
                f"{row.launches:,}",
                f"{row.blocks:,}",
                f"{row.microseconds / row.launches:,.1f}",
            )
            for name, row in rows[:most]
        ]
        width = max((len(row[0]) for row in table), default=0)
        lines = [f"{a:<{width}}{b:>10}{c:>10}{d:>18}" for a, b, c, d in table]
        rest = len(rows) - len(rows[:most])
        return [*self._warnings, *lines, *[f"and {rest:,} more"] * bool(rest)]
