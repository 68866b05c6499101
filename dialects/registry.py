"""Which ops and attributes ptoc knows, and what it says of the rest."""

import difflib
import importlib
import pkgutil
import re
from functools import cache, partial
from types import ModuleType
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import builtin, func, scf
from xdsl.ir import Attribute, Dialect, Operation

from ptoc.diagnostics import CompileError, Location, Unsupported
from ptoc.dialects import arith
from ptoc.dialects.pto import attributes, ops, types

OLDER_SPELLINGS = {
    "pto.load_scalar": "pto.load",
    "pto.store_scalar": "pto.store",
    "pto.ptrtoint": "pto.castptr",
    "pto.inttoptr": "pto.castptr",
    "pto.tfillpad_expand": "pto.tfillpad",
}

_SUCCESSORS = {
    "pto.subset": "pto.subview",
    "pto.tassemble": "pto.tinsert",
    "pto.tmgather": "pto.mgather",
    "pto.tmscatter": "pto.mscatter",
    "pto.pointer_cast": "pto.alloc_tile",
    "pto.bind_tile": "pto.alloc_tile",
    "pto.tfillpad_inplace": "pto.tfillpad",
    "pto.textract_fp": "pto.textract",
    "pto.tinsert_fp": "pto.tinsert",
    "pto.tmov.fp": "pto.tmov",
    "pto.tstore_fp": "pto.tstore",
    "pto.set_cross_core": "pto.sync.set",
    "pto.wait_cross_core": "pto.sync.wait",
    "pto.wait_flag_dev": "pto.sync.wait",
    "pto.set_intra_core": "pto.set_intra_block",
    "pto.wait_intra_core": "pto.wait_intra_block",
}
"""Ops of earlier versions that are not read, each with the one that now does its work."""

_NOT_COVERED = {
    "synchronisation between cores": r"dcci|dsb",
    "this op": r"timg2col|tdump|tpartsel|fusion_region|yield|bridge\..+|unspecified_value"
    r"|session_init|sdma_gm_gm",
    "the micro-instruction and SIMT layers": (
        r"(ub\.|mte_|mad|copy_|load_(cbuf|l1)|create_|raw_|atomic_|redux_|shuffle_|spr|sbitset).*"
        r"|v(?!iew)[\w.]+|p(?!art|rint)\w+|(set|get)_(?!fl|val|buf|block_(idx|num)$|sub|tensor)\w+"
        r"|.*(simt|vecscope|thread).*|(tile|tensor_view)_(buf_)?(addr|valid_\w+)|mem_bar|init_align"
        r"|mul_i32toi64|[cd]histv2|ceil|floor"
        r"|exp|log|sqrt|sin|cos|fma|rint|round|mulhi|(ld|st)(g|_dev)|uvld|keep|resume|ctrl_\w+"
    ),
}
_OTHER_DIALECTS = re.compile(r"(memref|math|affine|vector|llvm|emitc|linalg|tensor|index|ub)\..+")

_Base = TypeVar("_Base", Operation, Attribute)


def _defined_in(modules: list[ModuleType], base: type[_Base]) -> list[type[_Base]]:
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and member.__module__ == module.__name__
        and "name" in vars(member)
        and base in member.__mro__
    ]


def families() -> list[ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(ops.__path__))
    return [importlib.import_module(f"{ops.__name__}.{name}") for name in names]


@cache
def pto_dialect() -> Dialect:
    modules = [types, attributes, *families()]
    return Dialect("pto", _defined_in(modules, Operation), _defined_in(modules, Attribute))


def _load(name: str, dialect: str) -> Dialect:
    return getattr(importlib.import_module(f"xdsl.dialects.{name}"), dialect)


@cache
def context() -> Context:
    ctx = Context()
    for dialect in (builtin.Builtin, func.Func, arith.Arith, scf.Scf, pto_dialect()):
        ctx.load_dialect(dialect)
    ctx.register_dialect("cf", partial(_load, "cf", "Cf"))
    # Read only so that a memref which is given to a tile op is reported there.
    ctx.register_dialect("memref", partial(_load, "memref", "MemRef"))
    return ctx


def unknown_op(name: str, location: Location | None) -> CompileError:
    if successor := _SUCCESSORS.get(name):
        help = f"ptoas 0.80 has {successor} in its place; see `ptoc ops {successor}`"
        return CompileError(location, f"unknown op '{name}'", help=help)
    for feature, pattern in _NOT_COVERED.items():
        if re.fullmatch(rf"pto\.({pattern})", name):
            return Unsupported(location, f"{name}: ptoc does not cover {feature}")
    if other := _OTHER_DIALECTS.fullmatch(name):
        return Unsupported(location, f"{name}: ptoc does not cover the {other[1]} dialect")
    close = difflib.get_close_matches(name, [op.name for op in context().loaded_ops], n=1)
    suggestion = f"did you mean {close[0]}?" if close else ""
    return CompileError(location, f"unknown op '{name}'", help=suggestion)
