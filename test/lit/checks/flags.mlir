// Sets and waits of a flag alternate, and none is up at the end. So too for A5's buffer ids.
// RUN: not ptoc check %s --arch a5 2>&1 | filecheck %s

// CHECK: flags.mlir:9:3: error: flag: pto.set_flag sets flag [<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>] twice
// CHECK: flags.mlir:8:3: note: pto.set_flag set it first
// CHECK: @set_twice: 1 fault (1 certain)
func.func @set_twice() {
  pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
  pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
  pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
  return
}

// CHECK: error: deadlock: pto.wait_event stalls PIPE_V for ever: flag [<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>] is not up
// CHECK: @other_id: 1 fault
func.func @other_id() {
  pto.record_event[<TLOAD>, <TVEC>, <EVENT_ID0>]
  pto.wait_event[<TLOAD>, <TVEC>, <EVENT_ID1>]
  return
}

// CHECK: error: leak: pto.set_flag raises flag [<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>], which is still up
// CHECK: help: add `pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]` before the return
func.func @never_drained() {
  pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  return
}

// CHECK: error: flag: pto.set_flag_dyn is given id 8, but ids run from 0 to 7
func.func @bad_id() {
  %id = arith.constant 8 : index
  pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %id]
  return
}

// CHECK: error: flag: pto.set_flag names PIPE_ALL
// CHECK: error: flag: pto.barrier makes PIPE_S wait for itself
func.func @bad_pipes() {
  pto.set_flag[<PIPE_ALL>, <PIPE_V>, <EVENT_ID0>]
  pto.barrier <PIPE_S>
  return
}

// CHECK: error: deadlock: pto.get_buf stalls PIPE_V for ever: it already holds buffer id 3
func.func @taken_twice() {
  pto.get_buf[<TVEC>, 3, 0]
  pto.get_buf[<TVEC>, 3, 0]
  return
}

// CHECK: error: flag: pto.rls_buf releases buffer id 2, which PIPE_V does not hold
// CHECK: error: leak: pto.get_buf takes buffer id 2, which PIPE_MTE2 never releases
func.func @released_by_another() {
  pto.get_buf[<TLOAD>, 2, 0]
  pto.rls_buf[<TVEC>, 2, 0]
  return
}

// A function that is called is checked there, with the flags that its caller has raised.
// CHECK-NOT: @waits
// CHECK: @across_a_call: proved
func.func @waits() {
  pto.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  return
}
func.func @across_a_call() {
  pto.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
  func.call @waits() : () -> ()
  return
}
