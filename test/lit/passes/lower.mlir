// RUN: ptoc-opt %s --split-input-file -p pto-lower | filecheck %s

// Events become flags, and the function is given the kind of core that ptoas asks for.
// CHECK-LABEL: @events
// CHECK-SAME:  pto.kernel_kind = #pto.kernel_kind<vector>
// CHECK:       pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID2>]
// CHECK-NEXT:  pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID2>]
// CHECK-NEXT:  pto.barrier <PIPE_V>
func.func @events(%t: !pto.tile_buf<vec, 8x32xf32>) {
  pto.record_event[<TLOAD>, <TVEC>, <EVENT_ID2>]
  pto.wait_event[<TLOAD>, <TVEC>, <EVENT_ID2>]
  pto.barrier_sync[<TVEC>]
  pto.texp ins(%t : !pto.tile_buf<vec, 8x32xf32>) outs(%t : !pto.tile_buf<vec, 8x32xf32>)
  return
}

// -----
// A slot becomes an address. One that may be out of range stays a slot, so that a run checks it.
!t = !pto.tile_buf<vec, 8x32xf32>
!ring = !pto.multi_tile_buf<!t, count=2>
// CHECK-LABEL: @slots
// CHECK:       %fixed = pto.alloc_tile addr = %c1536_i64
// CHECK:       [[OFFSET:%.+]] = arith.muli %slot, %c1024
// CHECK-NEXT:  [[WIDE:%.+]] = arith.index_cast [[OFFSET]]
// CHECK-NEXT:  [[ADDRESS:%.+]] = arith.addi [[WIDE]], %base
// CHECK-NEXT:  %turning = pto.alloc_tile addr = [[ADDRESS]]
// CHECK-NEXT:  %unknown = pto.multi_tile_get
func.func @slots(%i: index) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %base = arith.constant 512 : i64
  %ring = pto.alloc_multi_tile addr = %base : !ring
  %fixed = pto.multi_tile_get %ring[%c1] : !ring -> !t
  %slot = arith.remui %i, %c2 : index
  %turning = pto.multi_tile_get %ring[%slot] : !ring -> !t
  %unknown = pto.multi_tile_get %ring[%i] : !ring -> !t
  return
}

// -----
// ptoas assigns carried values in turn, so the first of a swapped pair is copied beforehand.
// CHECK-LABEL: @swap
// CHECK:       %always = arith.cmpi slt, %i, %n
// CHECK-NEXT:  %copy = arith.select %always, %a, %b
// CHECK-NEXT:  scf.yield %b, %copy
func.func @swap(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0, %b = %c1) -> (index, index) {
    scf.yield %b, %a : index, index
  }
  return
}

// -----
// What has been synchronised is no longer in auto mode.
// CHECK: func.func @was_auto() {
func.func @was_auto() attributes {ptoc.mode = "auto"} {
  return
}
