"""PyPTO's code below the level of tiles. Files that have it can be imported, but not run."""

from collections.abc import Callable
from typing import Any, NoReturn

from ptoc.diagnostics import Unsupported
from ptoc.language.emitter import emitter, intrinsic
from ptoc.language.scalars import Whole, index


class Uncovered:
    """A name, and all the names under it, that raise `Unsupported` when a kernel calls them."""

    def __init__(self, name: str, feature: str = "register-level code") -> None:
        self._name, self._feature = name, feature

    def __repr__(self) -> str:
        return self._name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "python_function":
            raise AttributeError(name)
        return Uncovered(f"{self._name}.{name}", self._feature)

    def __call__(self, *args: object, **named: object) -> NoReturn:
        message = f"{self._name} is {self._feature}, which ptoc does not cover"
        raise emitter(self._name).error(message, kind=Unsupported)


def vector_function(function: Callable[..., object]) -> Any:
    """Marks a function of `Vf` ops."""
    return Uncovered(function.__name__)


def _simt_function(function: Callable[..., object] | None = None, **limits: int) -> Any:
    return _simt_function if function is None else Uncovered(function.__name__, "SIMT code")


Vf: Any = Uncovered("Vf")
simt: Any = Uncovered("pl.simt", "SIMT code")
simt.function = _simt_function

_REGISTER_NAMES = """
    BinType CastLayout CompareMode DataCopyMode DuplicatePos HistType IndexOrder LoadDist
    MaskPattern MaskWidth MemBarMode MergeMode PackPart ReduceMode SaturateMode SqueezeMode
    StoreDist VFRoundMode get_spr DT_FP4 DT_HF4 DT_INT4 DT_UINT4"""

UNCOVERED = {name: Uncovered(f"pl.{name}") for name in _REGISTER_NAMES.split()} | {
    name: Uncovered(f"pl.{name}", "a use of the scalar buffer between cores")
    for name in ("ssbuf_load", "ssbuf_store")
}


# Every op on tiles sets the vector mask for itself, so only register-level code could see these.
@intrinsic
def set_vec_mask(mask_high: Whole, mask_low: Whole) -> None:
    """Sets the 128 bits of the vector mask, until the next op on tiles."""
    for half in mask_high, mask_low:
        index(half - (1 << 64) if isinstance(half, int) and half >> 63 == 1 else half)


def _mask_control(name: str) -> Callable[[], None]:
    def control() -> None:
        """Changes the vector mask, or how it is read, until the next op on tiles."""

    return intrinsic(control, name)


set_mask_count, set_mask_norm, reset_mask = map(
    _mask_control, ["set_mask_count", "set_mask_norm", "reset_mask"]
)
