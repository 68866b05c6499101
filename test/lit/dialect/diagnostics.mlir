// RUN: not ptoc-opt %s 2>&1 | filecheck %s
// An error shows its place, the line and a remedy.

func.func @misspelt() {
  pto.barier <PIPE_ALL>
  return
}
// CHECK:      diagnostics.mlir:5:3: error: unknown op 'pto.barier'
// CHECK-NEXT: pto.barier <PIPE_ALL>
// CHECK-NEXT: ^
// CHECK-NEXT: help: did you mean pto.barrier?
