"""Operators whose kernels are written in `ptoc.language` and run on the interpreter."""

from ptoc.ops.executor import Executor
from ptoc.ops.layout import Transpose, transpose
from ptoc.ops.operation import Graph, Operator, StaticGraph
from ptoc.ops.plan import OperatorError, Plan, Planned, Status, TensorDesc
from ptoc.ops.pointwise import Add, Cast, add, cast
from ptoc.ops.selection import Sort, TopK, topk

__all__ = [
    "Add",
    "Cast",
    "Executor",
    "Graph",
    "Operator",
    "OperatorError",
    "Plan",
    "Planned",
    "Sort",
    "StaticGraph",
    "Status",
    "TensorDesc",
    "TopK",
    "Transpose",
    "add",
    "cast",
    "topk",
    "transpose",
]
