"""`ptoc run --expect`: compares a result with a golden array."""

from typing import TYPE_CHECKING

import click
import numpy as np
from xdsl.ir import BlockArgument

from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.runtime.arguments import argument_name
from ptoc.tools.arrays import element_type, is_foreign

if TYPE_CHECKING:
    from ptoc.interp.debug.session import Debug

_SHOWN_DIFFERENCES = 8


def compare(
    argument: BlockArgument,
    got: Array,
    want: Array,
    tolerance: float,
    is_piped: bool,
    debug: "Debug",
) -> bool:
    """Says whether they match, and if not, where they differ and which store is to blame."""
    name, dtype = argument_name(argument), NUMPY_TYPES[element_type(argument)]
    as_bits = want.dtype.kind in "iu" and (dtype.kind in "iu" or is_foreign(dtype))
    if got.size != want.size or not (
        want.dtype == dtype or (as_bits and want.itemsize == dtype.itemsize)
    ):
        click.echo(
            f"{name}: {got.size} of {dtype}, but expected {want.size} of {want.dtype}", err=True
        )
        return False
    shape = max(got.shape, want.shape, key=len)
    got, want = got.reshape(shape).view(dtype), want.reshape(shape).view(dtype)
    wrong = got.view(f"u{dtype.itemsize}") != want.view(f"u{dtype.itemsize}")
    if tolerance:
        wide = want.astype(np.float64)
        slack = tolerance * np.abs(wide[np.isfinite(wide)]).max(initial=0)
        wrong &= ~np.isclose(got.astype(np.float64), wide, rtol=0, atol=slack, equal_nan=True)
    count = np.count_nonzero(wrong)
    if not count:
        click.echo(f"{name}: all {got.size} elements match", err=is_piped)
        return True
    click.echo(f"{name}: {count} of {got.size} elements differ", err=True)
    shown = np.argwhere(wrong)[:_SHOWN_DIFFERENCES].tolist()
    for at in shown:
        click.echo(f"  {name}{at} is {got[*at]!s}, expected {want[*at]!s}", err=True)
    click.echo(debug.store_of(got, shown[0], name), err=True)
    return False
