// RUN: ptoc-opt %s --split-input-file -p pto-double-buffer --verify-diagnostics > %t
// RUN: not grep multi_tile %t

// An accumulator.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @accumulator(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-remark @+1 {{%a carries its contents from one iteration to the next}}
  scf.for %i = %c0 to %n step %c1 {
    pto.texp ins(%a : !t) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
  }
  return
}

// -----
// A load of what an earlier iteration stored.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @dependent_load(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-remark @+1 {{%a is loaded from memory that an earlier store may have written}}
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%y : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
  }
  return
}

// -----
// A second slot that would not fit.
!t = !pto.tile_buf<vec, 128x256xf32>
!w = !pto.partition_tensor_view<128x256xf32>
func.func @too_large(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-remark @+1 {{%a has no room in vec for more slots}}
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
  }
  return
}

// -----
// A tile whose last contents are needed.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @read_afterwards(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-remark @+1 {{%a is read after the loop}}
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.texp ins(%a : !t) outs(%a : !t)
  }
  pto.tstore ins(%a : !t) outs(%y : !w)
  return
}

// -----
// The author can turn it off.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @turned_off(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-remark @+1 {{pto.slots asks for one slot}}
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
  } {pto.slots = 1}
  return
}

// -----
// The attribute is checked.
!t = !pto.tile_buf<vec, 8x32xf32>
!w = !pto.partition_tensor_view<8x32xf32>
func.func @bad_attribute(%x: !w, %y: !w, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  // expected-error @+1 {{pto.slots is a number from 1 to 16}}
  scf.for %i = %c0 to %n step %c1 {
    pto.tload ins(%x : !w) outs(%a : !t)
    pto.tstore ins(%a : !t) outs(%y : !w)
  } {pto.slots = 0}
  return
}
