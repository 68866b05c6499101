"""Operators whose kernels are written in `ptoc.language` and run on the interpreter."""

from ptoc.ops.executor import Executor
from ptoc.ops.layout import Transpose, transpose
from ptoc.ops.network import Attention, MatMul, Softmax, attention, matmul, softmax
from ptoc.ops.operation import Graph, Operator, StaticGraph
from ptoc.ops.plan import OperatorError, Plan, Planned, Status, TensorDesc
from ptoc.ops.pointwise import Add, Cast, add, cast
from ptoc.ops.selection import Sort, TopK, topk

__all__ = [
    "Add",
    "Attention",
    "Cast",
    "Executor",
    "Graph",
    "MatMul",
    "Operator",
    "OperatorError",
    "Plan",
    "Planned",
    "Softmax",
    "Sort",
    "StaticGraph",
    "Status",
    "TensorDesc",
    "TopK",
    "Transpose",
    "add",
    "attention",
    "cast",
    "matmul",
    "softmax",
    "topk",
    "transpose",
]
