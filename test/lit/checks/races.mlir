// Conflicting accesses need a chain of flags or barriers. Tiles and views may be arguments.
// RUN: not ptoc check %s --mode manual 2>&1 | filecheck %s --check-prefixes=CHECK,A3
// RUN: not ptoc check %s --mode manual --arch a5 2>&1 | filecheck %s --check-prefixes=CHECK,A5
!small = !pto.tile_buf<vec, 15x64xf32>
!tile = !pto.tile_buf<vec, 16x64xf32>
!window = !pto.partition_tensor_view<16x64xf32>

// CHECK: races.mlir:15:3: error: race: pto.texp on PIPE_V reads %t while PIPE_MTE2 may still be writing vec bytes 512..4608 [block 0]
// CHECK: races.mlir:14:3: note: pto.tload on PIPE_MTE2 writes %t, and nothing orders the two
// CHECK: help: add `pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID{{.}}>]` and `pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID{{.}}>]` just before pto.texp
func.func @between_pipes(%x: !window) {
  %at = arith.constant 512 : i64
  %t = pto.alloc_tile addr = %at : !tile
  pto.tload ins(%x : !window) outs(%t : !tile)
  pto.texp ins(%t : !tile) outs(%t : !tile)
  return
}

// CHECK: @through_a_third_pipe: proved
func.func @through_a_third_pipe(%x: !window, %y: !window, %t: !tile) {
  pto.tload ins(%x : !window) outs(%t : !tile)
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
  pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
  pto.tstore ins(%t : !tile) outs(%y : !window)
  return
}

// A3: error: race: pto.texp on PIPE_V reads %b while PIPE_V may still be writing
// A3: help: add `pto.barrier <PIPE_V>` just before pto.texp
// A5: @fifteen_repeats: proved
func.func @fifteen_repeats(%a: !small, %b: !small, %c: !small) {
  pto.texp ins(%a : !small) outs(%b : !small)
  pto.texp ins(%b : !small) outs(%c : !small)
  return
}

// CHECK: @sixteen_repeats: proved
func.func @sixteen_repeats(%a: !tile, %b: !tile) {
  pto.texp ins(%a : !tile) outs(%a : !tile)
  pto.texp ins(%a : !tile) outs(%a : !tile)
  pto.texp ins(%a : !tile) outs(%b : !tile)
  return
}

// The second op follows the first through %b, but that does not order its write of %a.
// A3: error: race: pto.texp on PIPE_V writes %a while PIPE_V may still be reading
// A5: @chaining_is_pairwise: proved
func.func @chaining_is_pairwise(%a: !tile, %b: !tile) {
  pto.texp ins(%a : !tile) outs(%b : !tile)
  pto.texp ins(%b : !tile) outs(%a : !tile)
  return
}

// CHECK: error: race: pto.tload on PIPE_MTE2 reads %y while PIPE_MTE3 may still be writing %y bytes 0..4096
func.func @through_gm(%y: !window, %a: !tile, %b: !tile) {
  pto.tstore ins(%a : !tile) outs(%y : !window)
  pto.tload ins(%y : !window) outs(%b : !tile)
  return
}

// CHECK: error: race: pto.tstore on PIPE_MTE3 reads %t while PIPE_S may still be writing
func.func @issue_order_is_not_enough(%y: !window, %t: !tile, %i: f32) {
  %c0 = arith.constant 0 : index
  pto.tsetval ins(%c0, %i : index, f32) outs(%t : !tile)
  pto.tstore ins(%t : !tile) outs(%y : !window)
  return
}
