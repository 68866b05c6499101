// RUN: ptoc-opt %s --split-input-file -p pto-plan-memory --verify-diagnostics

// An overflow names the line of the peak, and the tiles live there.
!t = !pto.tile_buf<vec, 128x256xf32>
func.func @overflow(%f: f32) {
  // expected-note @+1 {{%a takes 131072 bytes (128x256xf32)}}
  %a = pto.alloc_tile : !t
  // expected-note @+1 {{%b takes 131072 bytes}}
  %b = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  // expected-error @+1 {{vec overflows: 262144 bytes are live here, and A3 has 196608}}
  pto.texpands ins(%f : f32) outs(%b : !t)
  pto.tadd ins(%a, %b : !t, !t) outs(%a : !t)
  return
}

// -----
// A tile that the next iteration reads stays live past its last mention in the body.
!t = !pto.tile_buf<vec, 128x256xf32>
func.func @live_round_the_loop(%f: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%a : !t)
  scf.for %i = %c0 to %n step %c1 {
    // expected-error @+1 {{vec overflows}}
    pto.texp ins(%a : !t) outs(%b : !t)
  }
  return
}

// -----
// A tile is live for as long as a view of it is.
!t = !pto.tile_buf<vec, 128x256xf32>
!part = !pto.tile_buf<vec, 8x256xf32>
func.func @live_through_a_view(%f: f32) {
  %c0 = arith.constant 0 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %view = pto.subview %a[%c0, %c0] sizes [8, 256] : !t -> !part
  pto.texpands ins(%f : f32) outs(%a : !t)
  // expected-error @+1 {{vec overflows}}
  pto.texpands ins(%f : f32) outs(%b : !t)
  pto.texp ins(%view : !part) outs(%view : !part)
  return
}

// -----
// A transpose may not run in place, though its source dies there.
!t = !pto.tile_buf<vec, 192x192xf32>
module attributes {pto.target_arch = "a5"} {
  func.func @not_in_place(%f: f32) {
    %a = pto.alloc_tile : !t
    %b = pto.alloc_tile : !t
    pto.texpands ins(%f : f32) outs(%a : !t)
    // expected-error @+1 {{vec overflows}}
    pto.ttrans ins(%a : !t) outs(%b : !t)
    return
  }
}

// -----
// In manual mode nothing orders this reuse: the flag is set before the load.
!t = !pto.tile_buf<vec, 128x256xf32>
!w = !pto.partition_tensor_view<128x256xf32>
func.func @unordered_reuse(%x: !w, %f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  // expected-error @+1 {{vec overflows}}
  pto.texpands ins(%f : f32) outs(%b : !t)
  return
}

// -----
// One buffer cannot hold two iterations' data. Slots are for an earlier pass to give.
!t = !pto.tile_buf<vec, 8x32xf32>
func.func @two_generations(%f: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = pto.alloc_tile : !t
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> (!t) {
    %new = pto.alloc_tile : !t
    // expected-note @+1 {{this would overwrite it first}}
    pto.texpands ins(%f : f32) outs(%new : !t)
    // expected-error @+1 {{needs an earlier %new, which has only one buffer}}
    pto.tadd ins(%old, %new : !t, !t) outs(%new : !t)
    scf.yield %new : !t
  }
  return
}

// -----
// The cube adds into its result, so the old accumulator cannot be kept.
!a = !pto.tile_buf<left, 64x64xf16, slayout=row_major>
!b = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!c = !pto.tile_buf<acc, 64x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @accumulator_kept(%y: !pto.partition_tensor_view<64x64xf32>) {
  %a = pto.alloc_tile : !a
  %b = pto.alloc_tile : !b
  %c = pto.alloc_tile : !c
  %d = pto.alloc_tile : !c
  pto.tmatmul ins(%a, %b : !a, !b) outs(%c : !c)
  // expected-error @+1 {{%c and %d must be one buffer}}
  pto.tmatmul.acc ins(%c, %a, %b : !c, !a, !b) outs(%d : !c)
  pto.tstore ins(%c : !c) outs(%y : !pto.partition_tensor_view<64x64xf32>)
  return
}
