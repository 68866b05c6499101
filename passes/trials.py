"""A trial is a replanned copy of a function, compiled beside it until one of the two is chosen."""

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp

from ptoc.dialects.asm.locations import clone

_INCUMBENT, _TRIAL = "ptoc.incumbent", "ptoc.trial"


def start_trial(function: FuncOp) -> None:
    assert function.parent is not None
    trial = clone(function, {})
    trial.sym_name = StringAttr(f"{function.sym_name.data}.replanned")
    function.attributes[_INCUMBENT] = trial.attributes[_TRIAL] = UnitAttr()
    function.parent.insert_op_after(trial, function)


def is_trial(function: FuncOp) -> bool:
    return _TRIAL in function.attributes


def is_incumbent(function: FuncOp) -> bool:
    return _INCUMBENT in function.attributes


def trial_of(function: FuncOp) -> FuncOp | None:
    """None if the trial could not be compiled."""
    following = function.next_op
    return following if isinstance(following, FuncOp) and is_trial(following) else None


def declare_winner(winner: FuncOp, name: StringAttr) -> None:
    winner.sym_name = name
    winner.attributes.pop(_TRIAL if is_trial(winner) else _INCUMBENT)
