// y = 2 * x, for x of `rows` x 1024 f32, eight rows at a time.
!tile = !pto.tile_buf<vec, 8x1024xf32>
!view = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<8x1024xf32>

func.func @scale(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %cols = arith.constant 1024 : index
  %two = arith.constant 2.0 : f32
  %xs = pto.make_tensor_view %x, shape = [%rows, %cols], strides = [%cols, %c1] : !view
  %ys = pto.make_tensor_view %y, shape = [%rows, %cols], strides = [%cols, %c1] : !view
  %a = pto.alloc_tile : !tile
  %b = pto.alloc_tile : !tile
  scf.for %row = %c0 to %rows step %c8 {
    %from = pto.partition_view %xs, offsets = [%row, %c0], sizes = [%c8, %cols] : !view -> !part
    %to = pto.partition_view %ys, offsets = [%row, %c0], sizes = [%c8, %cols] : !view -> !part
    pto.tload ins(%from : !part) outs(%a : !tile)
    pto.tmuls ins(%a, %two : !tile, f32) outs(%b : !tile)
    pto.tstore ins(%b : !tile) outs(%to : !part)
  }
  return
}
