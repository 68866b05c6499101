// RUN: ptoc-opt %s -p pto-form-sections | filecheck %s

// A reshaped view, and a view of that, move into the section that uses them. The tile stays.
!t = !pto.tile_buf<vec, 16x16xf32>
!flat = !pto.tile_buf<vec, 1x256xf32>
!bits = !pto.tile_buf<vec, 1x256xi32>
// CHECK:      %t = pto.alloc_tile
// CHECK-NEXT: pto.section.vector {
// CHECK-NEXT: %flat = pto.treshape %t
// CHECK-NEXT: %bits = pto.bitcast %flat
// CHECK-NEXT: pto.texpands
func.func @views(%i: i32) {
  %t = pto.alloc_tile : !t
  %flat = pto.treshape %t : !t -> !flat
  %bits = pto.bitcast %flat : !flat -> !bits
  pto.section.vector {
    pto.texpands ins(%i : i32) outs(%bits : !bits)
  }
  return
}
