// RUN: ptoc-opt %s -p pto-insert-sync | filecheck %s --check-prefix MANUAL
// RUN: ptoc-opt %s -p 'pto-insert-sync{mode=auto}' | filecheck %s --check-prefix AUTO
// RUN: ptoc-opt %s -p 'pto-insert-sync{mode=auto}' > %t.once
// RUN: ptoc-opt %t.once -p 'pto-insert-sync{mode=auto}' | diff %t.once -

// A function with a flag is its author's to synchronise. Auto mode adds only what is missing,
// with ids that the author left free, and so a second run changes nothing.

// MANUAL:      pto.texp
// MANUAL-NEXT: pto.tstore
// MANUAL-NEXT: return

// AUTO:      pto.tload
// AUTO-NEXT: pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
// AUTO-NEXT: pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
// AUTO-NEXT: pto.texp
// AUTO-NEXT: pto.set_flag[<PIPE_V>, <PIPE_MTE3>
// AUTO-NEXT: pto.wait_flag[<PIPE_V>, <PIPE_MTE3>
// AUTO-NEXT: pto.tstore
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @half_done(%x: !w, %y: !w) {
  %c0 = arith.constant 0 : i64
  %t = pto.alloc_tile addr = %c0 : !t
  pto.tload ins(%x : !w) outs(%t : !t)
  pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
  pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]
  pto.texp ins(%t : !t) outs(%t : !t)
  pto.tstore ins(%t : !t) outs(%y : !w)
  return
}
