// RUN: ptoc-opt %s --arch a5 -p pto-plan-memory | filecheck %s

// A buffer lock orders the reuse of an address, as a flag does.
!t = !pto.tile_buf<vec, 160x256xf32>
!w = !pto.partition_tensor_view<160x256xf32>
// CHECK:      %a = pto.alloc_tile addr = %c0_i64
// CHECK-NEXT: %b = pto.alloc_tile addr = %c0_i64
func.func @locked_reuse(%x: !w, %f: f32) {
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  pto.get_buf[<TLOAD>, 0, 0]
  pto.tload ins(%x : !w) outs(%a : !t)
  pto.rls_buf[<TLOAD>, 0, 0]
  pto.get_buf[<TVEC>, 0, 0]
  pto.texpands ins(%f : f32) outs(%b : !t)
  pto.rls_buf[<TVEC>, 0, 0]
  return
}
