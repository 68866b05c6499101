"""`@pl.autotune`: chooses STATIC parameters and a number of blocks by their modelled times."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from itertools import product
from typing import Any, NamedTuple, cast

from ptoc.diagnostics import ArgumentError, CompileError, PtocError, note, user_facing
from ptoc.language.kernel import JitKernel
from ptoc.language.parameters import Parameter
from ptoc.target import Target

Arguments = Mapping[str, Any]
"""Those of a call and of a config, by name."""

BlockCount = int | Callable[[Arguments], int] | None
"""A number of blocks, or what works it out. None leaves it to the config."""

Prune = Callable[[Arguments], bool]
"""Says whether a config is worth trying."""


@dataclass(frozen=True)
class Config:
    """Values for some STATIC parameters, and perhaps a number of blocks."""

    kwargs: Mapping[str, Hashable] = field(default_factory=dict[str, Hashable])
    blocks: int | None = None

    @staticmethod
    def product(
        *, blocks: Iterable[int | None] = (None,), **choices: Iterable[Hashable]
    ) -> list[Config]:
        """Every combination of the choices."""
        return [
            Config(dict(zip(choices, values, strict=True)), count)
            for values, count in product(product(*choices.values()), blocks)
        ]

    def __str__(self) -> str:
        settings = {**self.kwargs, **({} if self.blocks is None else {"blocks": self.blocks})}
        return ", ".join(f"{name}={value}" for name, value in settings.items())


class Timing(NamedTuple):
    config: Config
    """With the blocks that it was given."""
    microseconds: float
    bottleneck: str


@dataclass(frozen=True)
class Tuning:
    """What a search found. `str` of it is a table."""

    timings: Sequence[Timing]
    """Fastest first, and among equals in the order of the configs."""
    skipped: Sequence[tuple[Config, str]]
    """Those that do not compile or cannot run, each with the reason."""

    @property
    def best(self) -> Config:
        return self.timings[0].config

    def __str__(self) -> str:
        rows = [("config", "modelled us  bottleneck")]
        rows += [(str(config), f"{time:11,.2f}  {pipe}") for config, time, pipe in self.timings]
        rows += [(str(config), f"skipped: {reason}") for config, reason in self.skipped]
        width = max(len(config) for config, _ in rows)
        return "\n".join(f"{config:<{width}}  {outcome}" for config, outcome in rows)


class TunedKernel:
    """Is launched like its kernel, without the parameters that the configs give."""

    def __init__(
        self, kernel: JitKernel, configs: Sequence[Config], key: Sequence[str] | None, keep: Prune
    ) -> None:
        self.kernel, self.configs, self._key, self._keep = kernel, configs, key, keep
        self.best_config: Config | None = None
        """That of the last call."""
        self._signature = inspect.signature(kernel.python_function)
        self._tunings = dict[Hashable, Tuning]()
        self._siblings: dict[Target, TunedKernel] = {kernel.target: self}
        update_wrapper(self, kernel.python_function)

    def __reduce__(self) -> str | tuple[object, ...]:
        """Like a function, it is pickled by name."""
        first, name = next(iter(self._siblings.values())), self.kernel.python_function.__qualname__
        return name if first is self else (first.on, (self.kernel.target.name,))

    @user_facing
    def on(self, arch: str | None) -> TunedKernel:
        """The same kernel for another target, where it is tuned afresh."""
        if (kernel := self.kernel.on(arch)).target not in self._siblings:
            sibling = TunedKernel(kernel, self.configs, self._key, self._keep)
            sibling._siblings = self._siblings
            self._siblings.setdefault(kernel.target, sibling)
        return self._siblings[kernel.target]

    @user_facing
    def tune(self, /, *args: object, blocks: BlockCount = None, **kwargs: object) -> Tuning:
        """Searches for these arguments, unless that has been done. Runs and writes nothing."""
        return self._tuning(blocks, args, kwargs)

    def _tuning(self, grid: BlockCount, args: tuple[object, ...], kwargs: Arguments) -> Tuning:
        self._require_sound_names()
        try:
            given = self._signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise self._refusal(f"{self.kernel.definition.name}: {error}") from None
        for name in (name for config in self.configs for name in config.kwargs if name in given):
            raise self._refusal(f"`{name}` is tuned, so a call cannot give it")
        # The arguments are checked before anything else reads them.
        signature, passed = self.kernel.definition.bind(args, {**kwargs, **self.configs[0].kwargs})
        candidates = self._candidates(given, grid)
        deciding = passed if self._key is None else [given.get(name) for name in self._key]
        key = signature, (*map(_key_of, deciding),), (*map(str, candidates),)
        if key not in self._tunings:
            self._tunings[key] = self._search(candidates, args, kwargs)
        self.best_config = self._tunings[key].best
        return self._tunings[key]

    def _candidates(self, given: Arguments, grid: BlockCount) -> list[Config]:
        defaults = {p.name: p.default for p in self._signature.parameters.values()}
        seen = list[Config]()
        for config in self.configs:
            if self._keep(arguments := {**defaults, **given, **config.kwargs}):
                blocks = grid(arguments) if callable(grid) else grid
                blocks = next(n for n in (blocks, config.blocks, 1) if n is not None)
                if (candidate := Config(config.kwargs, blocks)) not in seen:
                    seen.append(candidate)
        if not seen:
            raise self._refusal("`keep` leaves no config for these arguments")
        return seen

    def _search(
        self, configs: Sequence[Config], args: Sequence[object], kwargs: Arguments
    ) -> Tuning:
        timings, failures = list[Timing](), list[tuple[Config, PtocError]]()
        for config in configs:
            try:
                kernel, passed = self.kernel.specialize(*args, **kwargs, **config.kwargs)
                arguments = [None if hasattr(each, "is_planned") else each for each in passed]
                result = kernel.profile(*arguments, blocks=config.blocks or 0)
                timings.append(Timing(config, result.microseconds, result.bottleneck))
            except ArgumentError:
                raise
            except PtocError as error:
                failures.append((config, error))
        if not timings:
            notes = [
                note(e.diagnostic.location, f"{c}: {e.diagnostic.message}") for c, e in failures
            ]
            message = f"no config of {self.kernel.definition.name} works for these arguments"
            raise CompileError(self.kernel.definition.location, message, notes=notes)
        skipped = [(config, error.diagnostic.message) for config, error in failures]
        return Tuning(sorted(timings, key=lambda timing: timing.microseconds), skipped)

    def _require_sound_names(self) -> None:
        kinds = {each.name: type(each) for each in self.kernel.definition.parameters}
        for name in (name for config in self.configs for name in config.kwargs):
            if kinds.get(name) is not Parameter:
                raise self._refusal(f"a config gives `{name}`, which is no STATIC parameter")
        for name in (name for name in self._key or () if name not in kinds):
            raise self._refusal(f"`key` names `{name}`, which is no parameter")

    def _refusal(self, message: str) -> ArgumentError:
        return ArgumentError(self.kernel.definition.location, message)

    def __getitem__(self, blocks: BlockCount) -> Callable[..., None]:
        return partial(self._launch, blocks)

    @user_facing
    def _launch(self, grid: BlockCount, /, *args: object, **kwargs: object) -> None:
        names = self._signature.parameters
        own = {name: value for name, value in kwargs.items() if name != "check" or name in names}
        best = self._tuning(grid, args, own).best
        self.kernel[best.blocks or 0](*args, **kwargs, **best.kwargs)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        """Runs the best config, on its own number of blocks."""
        self._launch(None, *args, **kwargs)


def _key_of(argument: object) -> Hashable:
    """An array's shape, or an integer. Other values are data, or are in the signature."""
    if getattr(argument, "shape", None) == ():
        argument = cast(Any, argument).item()
    return argument if isinstance(argument, int) else (*getattr(argument, "shape", ()),)


def autotune(
    configs: Iterable[Config], key: Iterable[str] | None = None, keep: Prune = lambda _: True
) -> Callable[[JitKernel], TunedKernel]:
    """Goes above `@pl.jit`. The first call with each key times every config in the model.

    `key` names the parameters whose values or shapes call for a new search. By default all do.
    """
    chosen, names = [*configs], None if key is None else [*key]
    if not chosen or any(type(config) is not Config for config in chosen):
        raise TypeError("@pl.autotune takes a list of at least one pl.Config")

    def decorate(kernel: JitKernel) -> TunedKernel:
        if type(kernel) is not JitKernel:
            raise TypeError("@pl.autotune goes above @pl.jit")
        return TunedKernel(kernel, chosen, names, keep)

    return decorate
