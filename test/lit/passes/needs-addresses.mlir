// RUN: ptoc-opt %s -p pto-insert-sync --verify-diagnostics
// RUN: ptoc-opt %s -p pto-lower --verify-diagnostics

// Both passes refuse a tile that has not been placed.
func.func @unplaced() {
  // expected-error @+1 {{%t has no address}}
  %t = pto.alloc_tile : !pto.tile_buf<vec, 8x32xf32>
  return
}
