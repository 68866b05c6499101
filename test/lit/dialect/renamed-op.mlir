// RUN: not ptoc-opt %s 2>&1 | filecheck %s
// An op of an earlier version points to its successor, not to the nearest spelling.

func.func @old(%t: !pto.tile_buf<vec, 8x8xf32>) {
  %part = pto.subset %t
  return
}
// CHECK: error: unknown op 'pto.subset'
// CHECK: help: ptoas 0.80 has pto.subview in its place
