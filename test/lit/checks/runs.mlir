// Some faults show only with a block count or with data.
// RUN: ptoc run %s --mode manual --entry stores_ones --out y=%t.npy:64
// RUN: not ptoc run %s --mode manual --entry stores_ones --blocks 2 --out y=%t.npy:64 2>&1 | filecheck %s --check-prefix=CORES
// RUN: not ptoc run %s --mode manual --entry stores_too_much --out y=%t.npy:64 2>&1 | filecheck %s --check-prefix=UNINIT
// RUN: ptoc run %s --mode manual --entry stores_too_much --out y=%t.npy:64 --no-check
!tile = !pto.tile_buf<vec, 1x64xf32>
!half = !pto.tile_buf<vec, 1x64xf32, valid=1x32>
!view = !pto.tensor_view<?xf32>
!window = !pto.partition_tensor_view<64xf32>

// CORES: error: race: pto.tstore on PIPE_MTE3 writes %y while block 1 may be writing %y bytes 0..256 [block 0]
// CORES: note: pto.tstore on PIPE_MTE3 writes %y, and nothing orders two cores [block 1]
func.func @stores_ones(%y: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1.0 : f32
  %all = pto.make_tensor_view %y, shape = [%c64], strides = [%c1] : !view
  %row = pto.partition_view %all, offsets = [%c0], sizes = [%c64] : !view -> !window
  %t = pto.alloc_tile : !tile
  pto.texpands ins(%one : f32) outs(%t : !tile)
  pto.barrier <PIPE_ALL>
  pto.tstore ins(%t : !tile) outs(%row : !window)
  return
}

// UNINIT: error: uninit: pto.tstore reads %t where it holds no value (vec bytes 128..256), and that changes %y from byte 128
func.func @stores_too_much(%y: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %at = arith.constant 0 : i64
  %one = arith.constant 1.0 : f32
  %all = pto.make_tensor_view %y, shape = [%c64], strides = [%c1] : !view
  %row = pto.partition_view %all, offsets = [%c0], sizes = [%c64] : !view -> !window
  %t = pto.alloc_tile addr = %at : !tile
  %half = pto.alloc_tile addr = %at : !half
  pto.texpands ins(%one : f32) outs(%half : !half)
  pto.barrier <PIPE_ALL>
  pto.tstore ins(%t : !tile) outs(%row : !window)
  return
}
