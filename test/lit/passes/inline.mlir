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
// A public function may have other callers, so it stays, but it is no longer taken for a kernel.
// CHECK: func.func @stop() attributes {ptoc.inlined}
// CHECK: func.func @kernel() {
// CHECK-NEXT: pto.barrier
func.func @stop() {
  pto.barrier <PIPE_ALL>
  return
}
func.func @kernel() {
  func.call @stop() : () -> ()
  return
}

// -----
func.func @forever() {
  // expected-error @+1 {{@forever calls itself}}
  func.call @forever() : () -> ()
  return
}
