// RUN: ptoc-opt %s -p pto-legalize | filecheck %s
!column = !pto.tile_buf<vec, 16x1xf32, blayout=col_major>
!open = !pto.tile_buf<vec, 16x64xf32, valid=?x?>

// A column is viewed as a row.
// CHECK-LABEL: @column
// CHECK:      [[ROW:%\S+]] = pto.treshape %t
// CHECK-NEXT: pto.texp ins([[ROW]] : {{.*}}) outs([[ROW]] :
func.func @column() {
  %t = pto.alloc_tile : !column
  pto.texp ins(%t : !column) outs(%t : !column)
  return
}

// Only valid shapes that may differ are made to agree.
// CHECK-LABEL: @valid_shapes
// CHECK:      pto.tadds ins(%a, %s : {{.*}}) outs(%same :
// CHECK-NEXT: [[VIEW:%\S+]] = pto.subview %a{{.*}} valid [%m, %m]
// CHECK-NEXT: pto.tadds ins([[VIEW]], %s : {{.*}}) outs(%other :
func.func @valid_shapes(%n: index, %m: index, %s: f32) {
  %a = pto.alloc_tile valid_row = %n valid_col = %m : !open
  %same = pto.alloc_tile valid_row = %n valid_col = %m : !open
  %other = pto.alloc_tile valid_row = %m valid_col = %m : !open
  pto.tadds ins(%a, %s : !open, f32) outs(%same : !open)
  pto.tadds ins(%a, %s : !open, f32) outs(%other : !open)
  return
}
