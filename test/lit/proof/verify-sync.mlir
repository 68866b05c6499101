// RUN: ptoc-opt %s -p pto-verify-sync --split-input-file --verify-diagnostics -o %t
// A prefetch whose set is guarded by `i + 1 < n` is matched for every trip count.
// expected-remark @+1 {{proved}}
func.func @guarded(%n: index) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %n step %c3 {
    %later = arith.cmpi sgt, %i, %c0 : index
    scf.if %later {
      pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    }
    %next = arith.addi %i, %c3 : index
    %more = arith.cmpi slt, %next, %n : index
    scf.if %more {
      pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    }
  }
  return
}

// -----

// Without the second guard, the last set is never waited for.
func.func @unguarded(%n: index) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %n step %c3 {
    %later = arith.cmpi sgt, %i, %c0 : index
    scf.if %later {
      pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    }
    // expected-error @+1 {{not proved: pto.set_flag may be left unmatched}}
    pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}

// -----

// What cannot be seen is not proved.
func.func private @elsewhere()
func.func @calls() {
  // expected-error @+1 {{not proved: func.call calls a function that the verifier cannot see into}}
  func.call @elsewhere() : () -> ()
  return
}

// -----

// A counter that starts at 0 and only grows is never negative, even in a `while`.
// expected-remark @+1 {{proved}}
func.func @counts_up(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = scf.while (%i = %c0) : (index) -> index {
    %more = arith.cmpi ne, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^body(%i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  %is_negative = arith.cmpi slt, %end, %c0 : index
  scf.if %is_negative {
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}

// -----

// One that starts high and falls may be.
func.func @counts_down(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %high = arith.constant 5000 : index
  %end = scf.for %i = %c0 to %n step %c1 iter_args(%left = %high) -> index {
    %next = arith.subi %left, %c1 : index
    scf.yield %next : index
  }
  %is_negative = arith.cmpi slt, %end, %c0 : index
  scf.if %is_negative {
    // expected-error @+1 {{not proved: pto.wait_flag may run with nothing before it}}
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  return
}

// -----

// A window starts within its tensor, so after the load %row is not negative. It may be 0.
!tile = !pto.tile_buf<vec, 1x64xf32>
!view = !pto.tensor_view<?x?xf32>
!row = !pto.partition_tensor_view<1x64xf32>
func.func @in_bounds(%x: !view, %t: !tile, %row: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %w = pto.partition_view %x, offsets = [%row, %c0], sizes = [%c1, %c64] : !view -> !row
  pto.tload ins(%w : !row) outs(%t : !tile)
  %is_before = arith.cmpi slt, %row, %c0 : index
  scf.if %is_before {
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  %is_first = arith.cmpi eq, %row, %c0 : index
  scf.if %is_first {
    // expected-error @+1 {{not proved: pto.wait_flag may run with nothing before it}}
    pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
  }
  return
}

// -----

// An unsigned remainder wraps: -1 is 2^64 - 1, which leaves 3 when divided by 12.
// expected-remark @+1 {{proved}}
func.func @wraps(%n: index) {
  %minus1 = arith.constant -1 : index
  %c3 = arith.constant 3 : index
  %c12 = arith.constant 12 : index
  %is_last = arith.cmpi eq, %n, %minus1 : index
  %rest = arith.remui %n, %c12 : index
  %is_wrong = arith.cmpi ne, %rest, %c3 : index
  scf.if %is_last {
    scf.if %is_wrong {
      pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    }
  }
  return
}

// -----

// A ring that lies in a memref is not followed.
!tile = !pto.tile_buf<vec, 8x16xf32>
!ring = memref<256xf32, #pto.address_space<gm>>
func.func @memref(%gm: !ring, %local: i32, %t: !tile) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %pipe = pto.initialize_l2g2l_pipe {dir_mask = 2, slot_size = 1024, slot_num = 8, flag_base = 0}(%gm : !ring, %local : i32) -> !pto.pipe
  // expected-error @+1 {{not proved: pto.tpush uses a value that the verifier cannot follow}}
  pto.tpush(%t, %pipe : !tile, !pto.pipe) {split = 1}
  return
}

// -----

// The last round, peeled off, stores to a row that no earlier round does.
!tile = !pto.tile_buf<vec, 1x64xf32>
!view = !pto.tensor_view<?x64xf32>
!row = !pto.partition_tensor_view<1x64xf32>
// expected-remark @+1 {{proved}}
func.func @peeled(%y: !view, %t: !tile, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %n step %c1 {
    %w = pto.partition_view %y, offsets = [%i, %c0], sizes = [%c1, %c64] : !view -> !row
    pto.tstore ins(%t : !tile) outs(%w : !row)
  }
  %last = pto.partition_view %y, offsets = [%n, %c0], sizes = [%c1, %c64] : !view -> !row
  pto.tstore ins(%t : !tile) outs(%last : !row)
  return
}

// -----

// One row sooner, it meets the loop's last store.
!tile = !pto.tile_buf<vec, 1x64xf32>
!view = !pto.tensor_view<?x64xf32>
!row = !pto.partition_tensor_view<1x64xf32>
func.func @repeats(%y: !view, %t: !tile, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.for %i = %c0 to %n step %c1 {
    %w = pto.partition_view %y, offsets = [%i, %c0], sizes = [%c1, %c64] : !view -> !row
    pto.tstore ins(%t : !tile) outs(%w : !row)
  }
  %row = arith.subi %n, %c1 : index
  %last = pto.partition_view %y, offsets = [%row, %c0], sizes = [%c1, %c64] : !view -> !row
  // expected-error @+1 {{not proved: pto.tstore on PIPE_MTE3 may not be ordered}}
  pto.tstore ins(%t : !tile) outs(%last : !row)
  return
}
