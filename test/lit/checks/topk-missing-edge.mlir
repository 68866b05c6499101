// The vendor's top-k has no flag from MTE3 to V, so a gather may refill a slot that is still being
// stored. Taking those flags out of ptoc's own kernel puts the fault back.
//
// RUN: ptoc check %S/../../../ptoc/kernels/topk_manual_f32.mlir | filecheck %s --check-prefix=FIXED
// RUN: sed '/<PIPE_MTE3>, <PIPE_V>/d' %S/../../../ptoc/kernels/topk_manual_f32.mlir > %t.mlir
// RUN: not ptoc check %t.mlir 2>&1 | filecheck %s

// FIXED: @topk_manual_f32: proved

// CHECK:      error: race: pto.tgather on PIPE_V writes %top_values while PIPE_MTE3 may still be reading vec bytes {{[0-9]+}}..{{[0-9]+}} [block 0, iteration 3 of the loop at line [[LOOP:[0-9]+]]]
// CHECK-NEXT: pto.tgather ins(%top,
// CHECK:      note: pto.tstore on PIPE_MTE3 reads %top_values, and nothing orders the two [iteration 1 of the loop at line [[LOOP]]]
// CHECK:      note: this happens when %rows is 3
// CHECK-NEXT: help: add `pto.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]` and `pto.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]` just before pto.tgather
// CHECK:      @topk_manual_f32: 1 fault
