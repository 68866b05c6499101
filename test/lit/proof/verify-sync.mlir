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
