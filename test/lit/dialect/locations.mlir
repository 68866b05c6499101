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
