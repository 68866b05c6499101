"""Structs of scalars."""

import numpy as np
import pytest
from official import assert_accepted

import ptoc

SUMS = """
!s = !pto.struct<i8, !pto.struct<f32, i32>>
func.func @sums(%out: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant 0.5 : f32
  %less = arith.constant -3 : i8
  %block = pto.get_block_idx
  %n = arith.index_cast %block : i64 to index
  %s = pto.declare_struct -> !s
  %start = arith.sitofp %block : i64 to f32
  pto.struct_set %s[1, 0], %start : !s, f32
  pto.struct_set %s[0], %less : !s, i8
  scf.for %i = %c0 to %n step %c1 {
    %old = pto.struct_get %s[1, 0] : !s -> f32
    %new = arith.addf %old, %half : f32
    pto.struct_set %s[1, 0], %new : !s, f32
  }
  %sum = pto.struct_get %s[1, 0] : !s -> f32
  %byte = pto.struct_get %s[0] : !s -> i8
  %wide = arith.sitofp %byte : i8 to f32
  %total = arith.addf %sum, %wide : f32
  %c16 = arith.constant 16 : index
  %at = arith.muli %n, %c16 : index
  pto.store %total, %out[%at] : !pto.ptr<f32>, index, f32
  return
}"""


def test_each_block_keeps_its_own_fields():
    kernel, out = ptoc.compile(SUMS), np.zeros((5, 16), "f4")
    kernel[5](out)
    np.testing.assert_array_equal(out[:, 0], np.arange(5) * 1.5 - 3)
    assert_accepted(kernel.ir)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("%s[0] : !s -> i8", "%s[2] : !s -> i8", "finds no field 2"),
        ("%s[0] : !s -> i8", "%s[1] : !s -> i8", "expects a value of !pto.struct<f32, i32>"),
        ("%s[0] : !s -> i8", "%s[0, 0] : !s -> i8", "finds no field 0 in i8"),
        ("(%out:", "(%given: !s, %out:", "cannot take or return a struct"),
        ("<i8, !pto", "<index, !pto", "expected integers, floats or structs"),
    ],
)
def test_a_wrong_field_is_refused(old, new, message):
    with pytest.raises(ptoc.CompileError, match=message):
        ptoc.parse(SUMS.replace(old, new))
