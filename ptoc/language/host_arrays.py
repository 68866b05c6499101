"""The caller's arrays: NumPy's, or anything in host memory that speaks DLPack."""

import ctypes
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.pto.dtypes import DType
from ptoc.interp.machine.values import NUMPY_TYPES, Array

_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where each version of DLPack's structure keeps the kind of its elements."""

_DL_UINT = 1
_FOREIGN_CODES = {4: DType.BF16, 10: DType.F8E4M3, 12: DType.F8E5M2, 14: DType.F8E8M0}
"""DLPack's kinds of element that NumPy refuses."""

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def type_code(capsule: object) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _TYPE_CODE_OFFSETS[name])


@dataclass
class _Exporter:
    """Passes a tensor on to NumPy, with elements that it would refuse relabelled as unsigned."""

    tensor: Any
    relabelled: DType | None = None

    def __dlpack__(self, **options: object) -> object:
        capsule = self.tensor.__dlpack__(**options)
        if (code := type_code(capsule)).value in _FOREIGN_CODES:
            self.relabelled, code.value = _FOREIGN_CODES[code.value], _DL_UINT
        return capsule


def as_array(value: object, name: str) -> Array:
    """The same memory, as a NumPy array."""
    if isinstance(value, np.ndarray):
        return cast(Array, value)
    if not hasattr(value, "__dlpack__"):
        given = type(value).__name__
        raise ArgumentError(None, f"{name} must be a NumPy array or support DLPack, unlike {given}")
    # PyTorch exports no such tensor. A write would go behind the back of its gradients.
    is_tracked = getattr(value, "requires_grad", False)
    exporter: Any = _Exporter(cast(Any, value).detach() if is_tracked else value)
    try:
        array = np.from_dlpack(exporter)
    except (BufferError, RuntimeError) as error:
        raise ArgumentError(None, f"cannot share the memory of {name}: {error}") from None
    if is_tracked:
        array.flags.writeable = False
    return array.view(NUMPY_TYPES[exporter.relabelled]) if exporter.relabelled else array


def as_elements(value: object, dtype: DType, name: str, is_raw: bool) -> Array:
    """An array for a parameter of a known type. A raw pointer takes any memory, or None."""
    array = np.empty(0, np.uint8) if value is None and is_raw else as_array(value, name)
    if is_raw and array.flags.c_contiguous and array.nbytes % dtype.size == 0:
        return array.reshape(-1).view(NUMPY_TYPES[dtype])
    return array.view(np.uint8) if array.dtype == np.bool_ and dtype is DType.UI8 else array


def from_numbers(numbers: Any, dtype: DType, name: str) -> Array:
    """A read-only copy of a list."""
    try:
        kind = np.bool_ if dtype is DType.UI8 else NUMPY_TYPES[dtype]
        array = np.asarray(numbers).astype(kind, casting="safe" if dtype is DType.I64 else "unsafe")
    except (TypeError, ValueError):
        raise ArgumentError(None, f"{name} must be a list of numbers that fit {dtype}") from None
    array.flags.writeable = False
    return array.view(NUMPY_TYPES[dtype])


_DTYPES = [dtype for dtype in NUMPY_TYPES if not dtype.startswith("si")]


def element_type(dtype: Any, name: str) -> DType:
    """A `pl` type, from one or from whatever NumPy takes as a type."""
    if isinstance(dtype, DType) and dtype in NUMPY_TYPES:
        return dtype
    try:
        wanted = np.dtype(dtype)
        return next(known for known in _DTYPES if NUMPY_TYPES[known] == wanted)
    except (StopIteration, TypeError):
        names = ", ".join(map(str, _DTYPES))
        raise ArgumentError(None, f"{name} is {dtype}, but a core only has {names}") from None
