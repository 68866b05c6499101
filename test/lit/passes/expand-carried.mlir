// RUN: ptoc-opt %s --split-input-file -p pto-expand-carried --verify-diagnostics | filecheck %s

// The number of its slot goes round with the old tile, and the new one takes the other.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @two_generations
// CHECK:       %new.slots = pto.alloc_multi_tile {{.*}} count=2>
// CHECK-NEXT:  scf.for {{.*}} iter_args(%old = %first, %old.slot = %c2)
// CHECK-NEXT:  %taken = arith.cmpi eq, %old.slot, %c0
// CHECK-NEXT:  %free = arith.select %taken, %c1, %c0
// CHECK-NEXT:  %slot = arith.remui %free, %c2
// CHECK-NEXT:  %new = pto.multi_tile_get %new.slots[%slot]
// CHECK:       scf.yield %new, %slot
func.func @two_generations(%f: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = pto.alloc_tile : !t
  // expected-remark @+1 {{carried round: %new 2 slots}}
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> (!t) {
    %new = pto.alloc_tile : !t
    pto.texpands ins(%f : f32) outs(%new : !t)
    pto.tadd ins(%old, %new : !t, !t) outs(%new : !t)
    scf.yield %new : !t
  }
  return
}

// -----
// One buffer does if the old tile is finished with before the new one is written.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-LABEL: @one_at_a_time
// CHECK-NOT:   multi_tile
// CHECK:       return
func.func @one_at_a_time(%f: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = pto.alloc_tile : !t
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> (!t) {
    %new = pto.alloc_tile : !t
    pto.texp ins(%old : !t) outs(%old : !t)
    pto.texpands ins(%f : f32) outs(%new : !t)
    scf.yield %new : !t
  }
  return
}

// -----
// The cube adds into its result, so no slot can keep what an accumulator held before.
!a = !pto.tile_buf<left, 64x64xf16, slayout=row_major>
!b = !pto.tile_buf<right, 64x64xf16, slayout=col_major>
!c = !pto.tile_buf<acc, 64x64xf32, blayout=col_major, slayout=row_major, fractal=1024>
func.func @old_sum(%y: !pto.partition_tensor_view<64x64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !a
  %b = pto.alloc_tile : !b
  %first = pto.alloc_tile : !c
  pto.tmatmul ins(%a, %b : !a, !b) outs(%first : !c)
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> (!c) {
    %new = pto.alloc_tile : !c
    // expected-note @+1 {{this would overwrite it first}}
    pto.tmatmul.acc ins(%old, %a, %b : !c, !a, !b) outs(%new : !c)
    // expected-error @+1 {{but pto.tmatmul.acc works in place}}
    pto.tstore ins(%old : !c) outs(%y : !pto.partition_tensor_view<64x64xf32>)
    scf.yield %new : !c
  }
  return
}

// -----
// Generations are not followed round a jump.
!t = !pto.tile_buf<vec, 8x32xf32>
func.func @jumps(%f: f32, %again: i1) {
  %first = pto.alloc_tile : !t
  cf.br ^loop(%first : !t)
^loop(%old: !t):
  // expected-error @+1 {{cannot carry %new round a loop of the cf dialect}}
  %new = pto.alloc_tile : !t
  pto.texpands ins(%f : f32) outs(%new : !t)
  pto.tadd ins(%old, %new : !t, !t) outs(%new : !t)
  cf.cond_br %again, ^loop(%new : !t), ^end
^end:
  return
}
