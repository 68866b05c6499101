// With no data, a report says which inputs it needs, and a bad guess is not a fault.
// RUN: not ptoc check %s --mode manual 2>&1 | filecheck %s
// RUN: not ptoc check %s --mode manual --entry past_the_view --in n=3 2>&1 | filecheck %s --check-prefix=KNOWN
// RUN: ptoc check %s --mode manual --entry given_addresses 2>&1 | filecheck %s --check-prefix=DOUBT
!tile = !pto.tile_buf<vec, 1x64xf32>
!view = !pto.tensor_view<?xf32>
!window = !pto.partition_tensor_view<64xf32>

// The search finds a second iteration, though no small number gives one.
// CHECK: error: flag: pto.set_flag sets flag
// CHECK: note: this happens when %n is 1025
// CHECK: @second_trip: 1 fault (1 for some inputs)
func.func @second_trip(%n: index) {
  %c0 = arith.constant 0 : index
  %step = arith.constant 1024 : index
  scf.for %i = %c0 to %n step %step {
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  %any = arith.cmpi sgt, %n, %c0 : index
  scf.if %any {
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}

// Both branches go the same way, so no path waits without a set.
// CHECK: @agreeing_branches: proved
func.func @agreeing_branches(%p: !pto.ptr<i32>) {
  %c0 = arith.constant 0 : index
  %c77 = arith.constant 77 : i32
  %first = pto.load_scalar %p[%c0] : !pto.ptr<i32> -> i32
  %a = arith.cmpi eq, %first, %c77 : i32
  scf.if %a {
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  %again = pto.load_scalar %p[%c0] : !pto.ptr<i32> -> i32
  %b = arith.cmpi eq, %again, %c77 : i32
  scf.if %b {
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}

// CHECK: @past_the_view: proved
// KNOWN: error: bounds: pto.tload reaches 128..192 on axis 0
func.func @past_the_view(%x: !pto.ptr<f32>, %t: !tile, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %all = pto.make_tensor_view %x, shape = [%c128], strides = [%c1] : !view
  scf.for %i = %c0 to %n step %c1 {
    %start = arith.muli %i, %c64 : index
    %row = pto.partition_view %all, offsets = [%start], sizes = [%c64] : !view -> !window
    pto.tload ins(%row : !window) outs(%t : !tile)
    pto.barrier <PIPE_MTE2>
  }
  return
}

// DOUBT: warning: race: pto.texp
// DOUBT: note: this happens when %p is 0 and %q is 0
// DOUBT: @given_addresses: not proved
func.func @given_addresses(%x: !window, %p: i64, %q: i64) {
  %a = pto.alloc_tile addr = %p : !tile
  %b = pto.alloc_tile addr = %q : !tile
  pto.tload ins(%x : !window) outs(%a : !tile)
  pto.texp ins(%b : !tile) outs(%b : !tile)
  return
}

// CHECK: @out_of_reach: proved
func.func @out_of_reach(%n: index) {
  %never = arith.cmpi ne, %n, %n : index
  scf.if %never {
    pto.barrier <PIPE_S>
  }
  return
}

// No guess excuses two pipes on one tile.
// CHECK: @any_width: 1 fault (1 for some inputs)
func.func @any_width(%x: !window, %n: index) {
  %t = pto.alloc_tile valid_col = %n : !pto.tile_buf<vec, 1x64xf32, valid=1x?>
  pto.tload ins(%x : !window) outs(%t : !pto.tile_buf<vec, 1x64xf32, valid=1x?>)
  pto.texp ins(%t : !pto.tile_buf<vec, 1x64xf32, valid=1x?>) outs(%t : !pto.tile_buf<vec, 1x64xf32, valid=1x?>)
  return
}
