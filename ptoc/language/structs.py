"""Values with named fields: `make_tuple`, whose fields are fixed, and `struct`, whose are not."""

from collections import namedtuple
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ptoc.language.emitter import intrinsic


@lru_cache(maxsize=256)
def _tuple_type(names: tuple[str, ...]) -> Callable[..., Any]:
    return namedtuple("tuple", names)  # pyright: ignore[reportUntypedNamedTuple]


@intrinsic
def make_tuple(**fields: object) -> Any:
    """A tuple whose items have names too."""
    return _tuple_type(tuple(fields))(**fields)
