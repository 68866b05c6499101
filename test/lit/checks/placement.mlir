// Operands lie within their memory, and overlap only where the op allows it.
// RUN: not ptoc check %s --mode manual 2>&1 | filecheck %s
!tile = !pto.tile_buf<vec, 16x64xf32>
!square = !pto.tile_buf<vec, 16x16xf32>
!ints = !pto.tile_buf<vec, 16x64xi16>
!view = !pto.tensor_view<?x?xf32>
!window = !pto.partition_tensor_view<16x64xf32>

// CHECK: error: bounds: pto.texp touches vec bytes 194560..198656 of %t, but vec has 196608 on A3
func.func @past_the_end() {
  %at = arith.constant 194560 : i64
  %t = pto.alloc_tile addr = %at : !tile
  pto.texp ins(%t : !tile) outs(%t : !tile)
  return
}

// CHECK: error: bounds: pto.tload reaches 32..48 on axis 0 through %rows, but the view has 40 there (in %x) [block 0, iteration 3 of the loop
func.func @past_the_view(%x: !pto.ptr<f32>, %t: !tile) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c40 = arith.constant 40 : index
  %c64 = arith.constant 64 : index
  %all = pto.make_tensor_view %x, shape = [%c40, %c64], strides = [%c64, %c1] : !view
  scf.for %row = %c0 to %c40 step %c16 {
    %rows = pto.partition_view %all, offsets = [%row, %c0], sizes = [%c16, %c64] : !view -> !window
    pto.tload ins(%rows : !window) outs(%t : !tile)
    pto.barrier <PIPE_MTE2>
  }
  return
}

// CHECK: error: alias: pto.texp writes %b and reads %a, which share vec bytes 256..4096; a result may lie exactly on a source, but not at an offset
func.func @at_an_offset() {
  %c0 = arith.constant 0 : i64
  %c256 = arith.constant 256 : i64
  %a = pto.alloc_tile addr = %c256 : !tile
  %b = pto.alloc_tile addr = %c0 : !tile
  pto.texp ins(%a : !tile) outs(%b : !tile)
  return
}

// CHECK: error: alias: pto.ttrans writes %b and reads %a, {{.*}} the op cannot work in place
func.func @not_in_place(%tmp: !square) {
  %at = arith.constant 0 : i64
  %a = pto.alloc_tile addr = %at : !pto.tile_buf<vec, 8x8xf32>
  %b = pto.alloc_tile addr = %at : !pto.tile_buf<vec, 8x8xf32>
  pto.ttrans ins(%a, %tmp : !pto.tile_buf<vec, 8x8xf32>, !square)
    outs(%b : !pto.tile_buf<vec, 8x8xf32>)
  return
}

// CHECK: error: alias: pto.txor overwrites its scratch %c and writes %c, {{.*}} scratch must lie apart from results
func.func @scratch_on_the_result(%a: !ints, %b: !ints, %c: !ints) {
  pto.txor ins(%a, %b, %c : !ints, !ints, !ints) outs(%c : !ints)
  return
}

// CHECK: error: device: pto.texp cannot run on a cube core, which does not have %t
func.func @on_the_other_core(%t: !tile) attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  pto.texp ins(%t : !tile) outs(%t : !tile)
  return
}

// Column ranges of one tile interleave in memory, but share no byte.
// CHECK: @side_by_side: proved
func.func @side_by_side(%t: !tile) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %a = pto.subview %t[%c0, %c0] sizes [16, 16] : !tile -> !square
  %b = pto.subview %t[%c0, %c16] sizes [16, 16] : !tile -> !square
  pto.texp ins(%a : !square) outs(%b : !square)
  return
}
