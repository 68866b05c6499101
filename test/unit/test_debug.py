import re

import numpy as np
import pytest
from staged import load, run, tile

from ptoc.diagnostics import ExecutionError


def unlabelled(capsys):
    return re.sub(r"<kernel>:\d+ \[block \d\] ", "", capsys.readouterr().out)


def test_tprint_shows_the_valid_region_of_a_tile_or_a_window(capsys):
    x, n = np.array([[1.5, -np.inf], [0.126, 20]], np.float32), np.array([[7, -8]], np.int32)
    coarse = "{printFormat = #pto<print_format width8_precision2>}"
    lines = [load("x", "t"), f"pto.tprint ins(%t : !t) {coarse}", "pto.tprint ins(%n : !n)"]
    run(lines, x=x, n=n, t=tile("vec", "4x8xf32", "valid=2x2"))
    assert unlabelled(capsys).splitlines() == [
        "%t: 2x2xf32",
        "    1.50     -inf",
        "    0.13    20.00",
        "%n: 1x2xi32",
        "       7       -8",
    ]


@pytest.mark.parametrize(
    ("template", "value", "shown"),
    [
        (r"x = %+08.3f\n", "1.5 : f32", "x = +001.500\n"),
        ("%d%% of %x", "-2 : i32", "-2% of fffffffe"),
        ("%lld", "1099511627776 : i64", "1099511627776"),
        ("%d", "0x7F800000 : f32", "inf"),
        ("%s %n {0} %(x)d %999999999d %", "1 : i32", "%s %n {0} %(x)d %999999999d %"),
        (r"\1B[2J", "1 : i32", r"\x1b[2J"),
    ],
)
def test_print_fills_in_numbers_and_leaves_the_rest_as_text(capsys, template, value, shown):
    run([f"%v = arith.constant {value}", f'pto.print ins("{template}", %v : {value[-3:]})'])
    assert unlabelled(capsys) == shown.removesuffix("\n") + "\n"


def test_blocks_print_in_order_until_one_traps(capsys):
    lines = [
        "%block = pto.get_block_idx",
        'pto.print ins("%d ", %block : i64)',
        "%two = arith.constant 2 : i64",
        "%stop = arith.cmpi eq, %block, %two : i64",
        "scf.if %stop { pto.trap }",
    ]
    with pytest.raises(ExecutionError, match=r"reached pto\.trap"):
        run(lines, blocks=4)
    assert unlabelled(capsys) == "0 \n1 \n2 \n"
