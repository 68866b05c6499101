// RUN: ptoc-opt %s --split-input-file --verify-diagnostics | filecheck %s
// What goes into and out of each region is checked.

// CHECK-LABEL: @structured
!t = !pto.tile_buf<vec, 1x8xf32>
func.func @structured(%n: index, %go: i1, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = pto.alloc_tile : !t
  %b = pto.alloc_tile : !t
  %last, %count = scf.while (%t = %a, %i = %c0) : (!t, index) -> (!t, index) {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %t, %i : !t, index
  } do {
  ^bb0(%u: !t, %j: index):
    %next = arith.addi %j, %c1 : index
    %other = scf.if %go -> (!t) {
      scf.yield %b : !t
    } else {
      scf.yield %u : !t
    }
    pto.texpands ins(%x : f32) outs(%other : !t)
    scf.yield %other, %next : !t, index
  }
  return
}

// -----

// CHECK-LABEL: @unstructured
func.func @unstructured(%n: i32, %x: f32) -> i32 {
  %wide = arith.extsi %n : i32 to i64
  %narrow = arith.trunci %wide : i64 to i32
  %whole = arith.fptosi %x : f32 to i32
  %less = arith.cmpf olt, %x, %x : f32
  %either = arith.select %less, %narrow, %whole : i32
  cf.cond_br %less, ^first(%either : i32), ^second
^first(%a: i32):
  %half = arith.divsi %a, %n : i32
  return %half : i32
^second:
  cf.br ^first(%n : i32)
}

// -----

// CHECK-LABEL: @cases
func.func @cases(%n: index) {
  %r = scf.index_switch %n -> index
  case 1 {
    scf.yield %n : index
  }
  default {
    scf.yield %n : index
  }
  return
}

// -----

func.func @yields_too_few(%go: i1) {
  %r = scf.if %go -> (i1) {
    // expected-error @+1 {{scf.yield passes on () where (i1) is expected}}
    scf.yield
  } else {
    scf.yield %go : i1
  }
  return
}

// -----

func.func @no_else(%go: i1) {
  // expected-error @+1 {{scf.if has results, but no else}}
  %r = scf.if %go -> (i1) {
    scf.yield %go : i1
  }
  return
}

// -----

func.func @wrong_argument(%go: i1) {
  // expected-error @+1 {{scf.while passes on (i1) where (i32) is expected}}
  %r = scf.while : () -> i1 {
    scf.condition(%go) %go : i1
  } do {
  ^bb0(%a: i32):
    scf.yield
  }
  return
}

// -----

func.func @branch_passes_too_many(%go: i1) {
  // expected-error @+1 {{cf.cond_br passes on (i1) where () is expected}}
  cf.cond_br %go, ^end, ^end(%go : i1)
^end:
  return
}

// -----

// expected-error @+1 {{builtin.module takes no arguments}}
"builtin.module"() ({
^bb0(%n: index):
  func.func @outer_value() -> index {
    return %n : index
  }
}) : () -> ()
