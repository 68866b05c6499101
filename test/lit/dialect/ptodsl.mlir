// RUN: ptoc-opt %s --split-input-file --verify-diagnostics | filecheck %s

// ptodsl's scalar ops become the arith ops that they mean, and keep their names.
// CHECK-LABEL: @scalars
func.func @scalars(%a: i32, %b: i32, %f: f32) {
  // CHECK-NEXT: %two = arith.constant 2 : i32
  %two = pto.constant 2 : i32
  // CHECK-NEXT: %sum = arith.addi %a, %b : i32
  %sum = pto.addi %a, %b overflow<nsw, nuw> : i32
  // CHECK-NEXT: arith.floordivsi %a, %two
  // CHECK-NEXT: arith.divui %a, %two
  %0 = pto.floordiv %a, %two signed : i32
  %1 = pto.floordiv %a, %two unsigned : i32
  // CHECK-NEXT: arith.index_castui %a : i32 to index
  %2 = pto.index_cast %a unsigned : i32 -> index
  // CHECK-NEXT: arith.cmpi ult, %a, %b
  // CHECK-NEXT: arith.cmpf one, %f, %f
  %3 = pto.cmpi lt %a, %b unsigned : i32
  %4 = pto.cmpf ne %f, %f fastmath<fast> : f32
  // CHECK-NEXT: arith.bitcast %f : f32 to i32
  %5 = pto.bitcast %f : f32 -> i32
  // CHECK-NEXT: arith.cmpi sge, %a, %b
  %6 = "pto.cmpi"(%a, %b) <{predicate = #pto.scalar_cmp_predicate<ge>, signedness = #pto.signedness<signed>}> : (i32, i32) -> i1
  // CHECK:      else
  // CHECK-NEXT: pto.trap {ptoc.reason = "assertion failed: too small"}
  pto.assert %6 {message = "too small"} : i1
  return
}

// -----
// As in ptoas, a `pto.constant` does not make a window's type static.
// CHECK-LABEL: @window
func.func @window(%view: !pto.tensor_view<?xf32>) {
  %c8 = pto.constant 8 : index
  // CHECK: -> !pto.partition_tensor_view<?xf32>
  %part = pto.partition_view %view, offsets = [%c8], sizes = [%c8] : !pto.tensor_view<?xf32>
  return
}

// -----
// A container's modules are linked, and their kind of core goes to their functions.
// CHECK:      module
// CHECK-NEXT: func.func @caller() attributes {pto.kernel_kind = #pto.kernel_kind<vector>}
// CHECK-NOT:  private
// CHECK:      func.func public @callee() {
module {
  module attributes {pto.backend = "vpto", pto.kernel_kind = #pto.kernel_kind<vector>} {
    func.func @caller() {
      func.call @callee() : () -> ()
      return
    }
    func.func private @callee()
  }
  module attributes {pto.backend = "emitc"} {
    func.func public @callee() {
      return
    }
  }
}

// -----
module {
  module attributes {pto.backend = "emitc"} {
    func.func private @callee(i32)
  }
  module attributes {pto.backend = "emitc"} {
    // expected-error @+1 {{two modules differ on what @callee is}}
    func.func public @callee() {
      return
    }
  }
}

// -----
func.func @no_sign(%a: i32) {
  // expected-error @+1 {{pto.shr expects `signed` or `unsigned`}}
  %0 = pto.shr %a, %a : i32
  return
}

// -----
func.func @wrong_type(%a: i32) {
  // expected-error @+1 {{used with type i64}}
  %0 = pto.addi %a, %a : i64
  return
}

// -----
func.func @rounding(%f: f32) {
  // expected-error @+1 {{ptoc does not cover `round` on pto.ftof}}
  %0 = pto.ftof %f round(f) : f32 -> f16
  return
}
