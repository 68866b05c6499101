// RUN: ptoc-opt %s | ptoc-opt - | filecheck %s
// Each op that reads acc spells its quantisation in its own way, as in ptoas.

!acc = !pto.tile_buf<acc, 32x32xf32, blayout=col_major, slayout=row_major, fractal=1024>
!mat = !pto.tile_buf<mat, 32x32xi8, blayout=col_major, slayout=row_major>
!fp = !pto.tile_buf<scaling, 1x32xui64>
!gm = !pto.partition_tensor_view<32x32xi8>
func.func @forms(%acc: !acc, %mat: !mat, %fp: !fp, %gm: !gm, %q: i64, %i: index) {
  // CHECK: pto.tstore ins(%acc : {{.*}}> fp %fp : {{.*}}) outs(%gm
  pto.tstore ins(%acc : !acc fp %fp : !fp) outs(%gm : !gm)
  // CHECK: pto.tstore ins(%acc : {{.*}}>, %q : i64) outs({{.*}}) {atomicType = #pto<atomic_type atomic_add>}
  pto.tstore ins(%acc : !acc, %q : i64) outs(%gm : !gm) {atomicType = #pto<atomic_type atomic_add>}
  // CHECK: pto.textract ins(%acc, %i, %i, %q : {{.*}}, index, index, i64) outs(%mat
  pto.textract ins(%acc, %i, %i, %q : !acc, index, index, i64) outs(%mat : !mat)
  // CHECK: pto.tinsert ins(%acc, %i, %i : {{.*}}, index, index pre_quant %q : i64) outs(%mat
  pto.tinsert ins(%acc, %i, %i : !acc, index, index pre_quant %q : i64) outs(%mat : !mat)
  // CHECK: pto.tinsert ins(%acc, %i, %i : {{.*}}, index, index fp %fp : {{.*}}) outs(%mat
  "pto.tinsert"(%acc, %i, %i, %mat, %fp) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0>}> : (!acc, index, index, !mat, !fp) -> ()
  // CHECK: pto.tmov ins(%acc : {{.*}}>, %fp : {{.*}}) outs(%mat
  pto.tmov ins(%acc : !acc, %fp : !fp) outs(%mat : !mat)
  // ptoas reads this one only in the generic form.
  // CHECK: "pto.tmov"(%acc, %mat, %q) <{operandSegmentSizes = array<i32: 1, 1, 0, 1>}>
  pto.tmov ins(%acc : !acc, %q : i64) outs(%mat : !mat)
  // CHECK: pto.print ins("\22%d\22\0A", %q : i64)
  pto.print ins("\"%d\"\n", %q : i64)
  // CHECK: pto.print ins("\C2\B5s", %q : i64)
  pto.print ins("µs", %q : i64)
  return
}
