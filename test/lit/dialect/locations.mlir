// RUN: ptoc-opt %s --print-debuginfo | filecheck %s
// An op keeps the place that its front end gave it, even through an alias that is defined later.

func.func @places() {
  // CHECK: pto.barrier <PIPE_V> loc("kernel.py":3:4)
  pto.barrier <PIPE_V> loc("name"("kernel.py":3:4))
  // CHECK: pto.barrier <PIPE_M> loc("kernel.py":7:8)
  pto.barrier <PIPE_M> loc(#fused)
  // CHECK: pto.barrier <PIPE_ALL> loc("{{.*}}locations.mlir":10:3)
  pto.barrier <PIPE_ALL> loc(unknown)
  return
}
#line = loc("kernel.py":7:8)
#fused = loc(fused[unknown, #line])

// A `while` has its location once, after its regions.
func.func @loop(%more: i1) {
  // CHECK: scf.while () : () -> () {
  // CHECK: } loc("kernel.py":9:1)
  scf.while : () -> () {
    scf.condition(%more)
  } do {
    scf.yield
  } loc("kernel.py":9:1)
  return
}
