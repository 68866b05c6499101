"""What keeps a long run small and quick must not change what it finds."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import ptoc
from ptoc import kernels

SCATTER = """
func.func @scatter(%places: !pto.ptr<i32>, %out: !pto.ptr<i32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %one = arith.constant 1 : i32
  %id = pto.get_block_idx
  %block = arith.index_cast %id : i64 to index
  %first = arith.muli %block, %rows : index
  scf.for %i = %c0 to %rows step %c1 {
    %row = arith.addi %first, %i : index
    %start = arith.muli %row, %c100 : index
    scf.for %j = %c0 to %c100 step %c1 {
      %at = arith.addi %start, %j : index
      %given = pto.load %places[%at] : !pto.ptr<i32> -> i32
      %place = arith.index_cast %given : i32 to index
      pto.store %one, %out[%place] : !pto.ptr<i32>, i32
    }
  }
  return
}
"""


def test_a_race_deep_in_a_long_run_names_both_iterations():
    places, out = np.arange(20_000, dtype=np.int32), np.zeros(20_000, np.int32)
    launch = ptoc.compile(SCATTER)[2]
    launch(places, out, 100)
    assert out.all()
    places[10_000 + 7654] = 4321
    with pytest.raises(ptoc.KernelFault, match="race") as caught:
        launch(places, out, 100)
    for block, outer, inner in ((0, 44, 22), (1, 77, 55)):
        when = f"iteration {outer} of the loop at line 10, iteration {inner} of the loop at line 13"
        assert f"block {block}, {when}" in str(caught.value)


def test_the_log_of_a_run_takes_little_for_each_access():
    def peak(rows):
        places = np.arange(100 * rows, dtype=np.int32)
        kernel, out = ptoc.compile(SCATTER), np.zeros_like(places)
        kernel(places, out, 1)
        tracemalloc.start()
        kernel(places, out, rows)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert (peak(200) - peak(100)) / 10_000 < 150


def test_only_bf16_imports_its_package():
    script = f"""
import sys, pathlib, numpy, ptoc
ptoc.compile(pathlib.Path({str(kernels.TRANSPOSE)!r}))(*numpy.zeros((2, 64, 64), "f2"))
sys.exit("ml_dtypes" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("blocks", [1, 3])
def test_an_op_that_is_bound_once_sees_each_new_scalar(blocks):
    text = """
    !tile = !pto.tile_buf<vec, 1x16xi16>
    func.func @sum(%terms: !pto.ptr<i16>) -> i16 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c5 = arith.constant 5 : index
      %zero = arith.constant 0 : i16
      %id = pto.get_block_idx
      %block = arith.index_cast %id : i64 to index
      %t = pto.alloc_tile : !tile
      pto.texpands ins(%zero : i16) outs(%t : !tile)
      scf.for %i = %c0 to %c5 step %c1 {
        %at = arith.muli %i, %block : index
        %term = pto.load %terms[%at] : !pto.ptr<i16> -> i16
        pto.tadds ins(%t, %term : !tile, i16) outs(%t : !tile)
      }
      %sum = pto.tgetval ins(%t, %c1 : !tile, index) outs : i16
      return %sum : i16
    }"""
    launch = ptoc.compile(text)[blocks]
    for seed in range(2):
        terms = np.random.default_rng(seed).integers(-5000, 5000, 9, np.int16)
        expected = [terms[np.arange(5) * block].sum() for block in range(blocks)]
        assert launch(terms).tolist() == expected
