// A get waits for the releases of its own id, and only in mode 0.
// RUN: not ptoc check %s --arch a5 2>&1 | filecheck %s
!tile = !pto.tile_buf<vec, 16x64xf32>
!window = !pto.partition_tensor_view<16x64xf32>

// CHECK: @same_id: proved
func.func @same_id(%x: !window, %t: !tile) {
  pto.get_buf[<TLOAD>, 0, 0]
  pto.tload ins(%x : !window) outs(%t : !tile)
  pto.rls_buf[<TLOAD>, 0, 0]
  pto.get_buf[<TVEC>, 0, 0]
  pto.texp ins(%t : !tile) outs(%t : !tile)
  pto.rls_buf[<TVEC>, 0, 0]
  return
}

// CHECK: error: race: pto.texp
// CHECK: @other_id: 1 fault
func.func @other_id(%x: !window, %t: !tile) {
  pto.get_buf[<TLOAD>, 0, 0]
  pto.tload ins(%x : !window) outs(%t : !tile)
  pto.rls_buf[<TLOAD>, 0, 0]
  pto.get_buf[<TVEC>, 1, 0]
  pto.texp ins(%t : !tile) outs(%t : !tile)
  pto.rls_buf[<TVEC>, 1, 0]
  return
}

// CHECK: error: race: pto.texp
// CHECK: @get_that_does_not_block: 1 fault
func.func @get_that_does_not_block(%x: !window, %t: !tile) {
  pto.get_buf[<TLOAD>, 0, 0]
  pto.tload ins(%x : !window) outs(%t : !tile)
  pto.rls_buf[<TLOAD>, 0, 0]
  pto.get_buf[<TVEC>, 0, 1]
  pto.texp ins(%t : !tile) outs(%t : !tile)
  pto.rls_buf[<TVEC>, 0, 1]
  return
}
