// RUN: ptoc-opt %s --split-input-file -p pto-inline --verify-diagnostics | filecheck %s

// A function that touches memory is inlined. One that only computes scalars stays a call.
!t = !pto.tile_buf<vec, 8x32xf32>
// CHECK-NOT:   @fill
// CHECK:       func.func private @twice
// CHECK-LABEL: @kernel
// CHECK:       [[F:%.+]] = func.call @twice
// CHECK-NEXT:  pto.texpands ins([[F]] : f32) outs(%a
func.func private @fill(%t: !t, %f: f32) {
  pto.texpands ins(%f : f32) outs(%t : !t)
  return
}
func.func private @twice(%f: f32) -> f32 {
  %g = arith.addf %f, %f : f32
  return %g : f32
}
func.func @kernel(%f: f32) {
  %a = pto.alloc_tile : !t
  %g = func.call @twice(%f) : (f32) -> f32
  func.call @fill(%a, %g) : (!t, f32) -> ()
  return
}

// -----
func.func @forever() {
  // expected-error @+1 {{@forever calls itself}}
  func.call @forever() : () -> ()
  return
}
