// RUN: ptoc-opt %s --split-input-file -p pto-inline,pto-plan-memory,pto-insert-sync | filecheck %s

// The ring keeps its bytes throughout. A free waits for every pipe that uses the popped tile.
!half = !pto.tile_buf<vec, 16x32xf32>
!part = !pto.partition_tensor_view<16x32xf32>
// CHECK-LABEL: @consumer
// CHECK:       [[AFTER:%.+]] = arith.constant 8192 : i64
// CHECK:       pto.reserve_buffer {{.*}} auto = false, base = 0}
// CHECK:       pto.alloc_tile addr = [[AFTER]]
// CHECK:       pto.tpop_from_aic
// CHECK-NEXT:  pto.set_flag[<PIPE_V>, <PIPE_MTE3>
// CHECK:       pto.tstore
// CHECK-NEXT:  pto.set_flag[<PIPE_MTE3>, <PIPE_V>
// CHECK-NEXT:  pto.wait_flag[<PIPE_MTE3>, <PIPE_V>
// CHECK-NEXT:  pto.tfree_from_aic
module attributes {pto.target_arch = "a5"} {
  func.func @consumer(%to: !part) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
    %ring = pto.reserve_buffer {name = "r", size = 8192, location = #pto.address_space<vec>, auto = true} -> i32
    pto.aiv_initialize_pipe {id = 0, dir_mask = 1, slot_size = 4096, slot_num = 2} (c2v_consumer_buf = %ring : i32)
    %copy = pto.alloc_tile : !half
    %t = pto.tpop_from_aic {id = 0, split = 1} -> !half
    pto.tabs ins(%t : !half) outs(%copy : !half)
    pto.tstore ins(%t : !half) outs(%to : !part)
    pto.tfree_from_aic {id = 0, split = 1}
    return
  }
}

// -----
// A push is a transfer: it waits for the tile, and the next write of the tile waits for it.
!half = !pto.tile_buf<vec, 16x32xf32>
// CHECK-LABEL: @producer
// CHECK:       pto.wait_flag[<PIPE_V>, <PIPE_MTE3>
// CHECK-NEXT:  pto.tpush_to_aic
// CHECK-NEXT:  pto.set_flag[<PIPE_MTE3>, <PIPE_V>
// CHECK-NEXT:  pto.wait_flag[<PIPE_MTE3>, <PIPE_V>
// CHECK-NEXT:  pto.texpands
func.func @producer(%gm: !pto.ptr<f32>, %ring: i32, %f: f32) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  pto.aiv_initialize_pipe {id = 0, dir_mask = 2, slot_size = 4096} (gm_slot_buffer = %gm : !pto.ptr<f32>, v2c_consumer_buf = %ring : i32)
  %t = pto.alloc_tile : !half
  pto.texpands ins(%f : f32) outs(%t : !half)
  pto.tpush_to_aic(%t : !half) {id = 0, split = 1}
  pto.texpands ins(%f : f32) outs(%t : !half)
  return
}

// -----
// Functions for the two kinds of core run at once, so they stay functions.
// CHECK-LABEL: @entry
// CHECK-NEXT:  func.call @cube
// CHECK-NEXT:  func.call @vector
func.func @entry() {
  func.call @cube() : () -> ()
  func.call @vector() : () -> ()
  return
}
func.func private @cube() attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
  pto.sync.set <PIPE_FIX>, 0
  return
}
func.func private @vector() attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  pto.sync.wait <PIPE_MTE2>, 0
  return
}
