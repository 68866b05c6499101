// RUN: ptoc-opt %s -p pto-fence-devices | filecheck %s
!signal = !pto.partition_tensor_view<1xi32>

// Scalars are written back before a signal goes out, and read afresh after one comes in.
// CHECK-LABEL: @scalars
func.func @scalars(%data: !pto.ptr<i32>, %s: !signal, %i: index, %v: i32) {
  // CHECK:      pto.store
  // CHECK-NEXT: pto.cmo.cacheinvalid all
  // CHECK-NEXT: pto.fence.barrier_all
  // CHECK-NEXT: pto.comm.tnotify
  // CHECK-NEXT: pto.comm.twait
  // CHECK-NEXT: pto.barrier <PIPE_ALL>
  // CHECK-NEXT: pto.cmo.cacheinvalid all
  // CHECK-NEXT: pto.load
  pto.store %v, %data[%i] : !pto.ptr<i32>, index, i32
  pto.comm.tnotify(%s, %v : !signal, i32) {notifyOp = #pto<notify_op set>}
  pto.comm.twait(%s, %v : !signal, i32) {cmp = #pto<wait_cmp ge>}
  %reply = pto.load %data[%i] : !pto.ptr<i32>, index -> i32
  return
}

// A fence that the author wrote is enough.
// CHECK-LABEL: @fenced
func.func @fenced(%s: !signal, %v: i32) {
  // CHECK-NEXT: pto.fence.barrier_all
  // CHECK-NEXT: pto.comm.tnotify
  pto.fence.barrier_all #pto.fence_scope<gm>
  pto.comm.tnotify(%s, %v : !signal, i32) {notifyOp = #pto<notify_op set>}
  return
}
