"""Reads what kind of parameter each annotation of a kernel asks for."""

import ast
import inspect
import re
from dataclasses import fields, is_dataclass, replace
from types import FunctionType
from typing import Annotated, Any, cast, get_args, get_origin

from xdsl.dialects.builtin import f32, i1

from ptoc.diagnostics import CompileError, Location
from ptoc.dialects.pto.dtypes import DType
from ptoc.language.names import DT_BOOL, DYNAMIC
from ptoc.language.parameters import (
    ArrayParameter,
    ListParameter,
    Parameter,
    ScalarParameter,
    TilingParameter,
)
from ptoc.language.scalars import INDEX, Scalar
from ptoc.language.source import FunctionSource, surroundings
from ptoc.language.tensors import Ptr, Spec, Tensor

_FIELD = re.compile(r"(int|float|bool)(?:\[([1-9][0-9]*)\])?")
_FIELD_TYPES = {"int": (INDEX, DType.I64), "float": (f32, DType.F32), "bool": (i1, DType.UI8)}


def _tiling_fields(kind: object, name: str, location: Location) -> dict[str, Parameter]:
    """Empty unless this is a dataclass of numbers whose instances cannot be constants."""
    found = dict[str, Parameter]()
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return {}
    for member in fields(kind):
        spelling = member.type.__name__ if type(member.type) is type else str(member.type)
        if not (match := _FIELD.fullmatch(spelling)):
            return {}
        common, (scalar, element) = (
            (f"{name}_{member.name}", location, None),
            _FIELD_TYPES[match[1]],
        )
        found[member.name] = (
            ListParameter(*common, spec=Spec([int(match[2])], element), is_tensor=True)
            if match[2]
            else ScalarParameter(*common, type=scalar)
        )
    has_list = any(isinstance(each, ListParameter) for each in found.values())
    return found if has_list or cast(Any, kind).__hash__ is None else {}


def parameters_of(
    function: FunctionType, source: FunctionSource, is_lenient: bool
) -> list[Parameter]:
    nodes = {n.arg: n for n in ast.walk(source.tree.args) if isinstance(n, ast.arg)}
    parameters = list[Parameter]()
    for name, given in inspect.signature(function).parameters.items():
        location, annotation = source.location(nodes[name]), given.annotation
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD) or annotation is given.empty:
            raise CompileError(
                location,
                f"`{name}` must be one parameter, with an annotation",
                help="use pl.Tensor[[...], dtype], pl.Ptr, a pl.DT_ type, int, float or pl.STATIC",
            )
        if type(annotation) is str:
            try:
                annotation = eval(annotation, {}, surroundings(function))
            except Exception as error:
                raise CompileError(location, f"cannot read this annotation: {error}") from error
        parameter = _parameter(annotation, name, location, given.default)
        for extent in parameter.spec.extents if isinstance(parameter, ArrayParameter) else ():
            if extent in nodes:
                raise CompileError(location, f"`{extent}` names both an extent and a parameter")
        parameters.append(replace(parameter, is_lenient=is_lenient))
    return parameters


def _parameter(annotation: object, name: str, location: Location, default: object) -> Parameter:
    common = name, location, default
    kind, spec = annotation, Spec()
    if get_origin(annotation) is Annotated:
        kind, spec = get_args(annotation)[:2]
    if kind is Tensor or kind is Ptr:
        return ArrayParameter(*common, spec=spec, is_tensor=kind is Tensor)
    if kind is int or kind is Scalar or kind is DYNAMIC:
        return ScalarParameter(*common, type=INDEX)
    if isinstance(dtype := DType.F32 if kind is float else kind, DType):
        return ScalarParameter(*common, type=dtype.scalar_type)
    if kind is DT_BOOL:
        return ScalarParameter(*common, type=i1)
    if tiling := _tiling_fields(kind, name, location):
        return TilingParameter(*common, kind=cast(type, kind), fields=tiling)
    return Parameter(*common)
