// y = max(a @ b, 0), for a of 32 * `steps` x 32 and b of 32 x 32, on A5.
// The cube multiplies 32 rows at a time, and each vector core finishes half of them.
!l1 = !pto.tile_buf<mat, 32x32xf16, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 32x32xf16, blayout=col_major, slayout=row_major>
!right = !pto.tile_buf<right, 32x32xf16, slayout=col_major>
!acc = !pto.tile_buf<acc, 32x32xf32, blayout=col_major, slayout=row_major, fractal=1024>
!half = !pto.tile_buf<vec, 16x32xf32>
!in = !pto.tensor_view<?x?xf16>
!out = !pto.tensor_view<?x?xf32>
!in_part = !pto.partition_tensor_view<32x32xf16>
!out_part = !pto.partition_tensor_view<16x32xf32>

module attributes {pto.target_arch = "a5"} {
  func.func @relu_product(%a: !pto.ptr<f16>, %b: !pto.ptr<f16>, %y: !pto.ptr<f32>, %steps: index)
      attributes {pto.entry} {
    func.call @cube(%a, %b, %steps) : (!pto.ptr<f16>, !pto.ptr<f16>, index) -> ()
    func.call @vector(%y, %steps) : (!pto.ptr<f32>, index) -> ()
    return
  }

  func.func private @cube(%a: !pto.ptr<f16>, %b: !pto.ptr<f16>, %steps: index)
      attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    %rows = arith.muli %steps, %c32 : index
    %ring = pto.import_reserved_buffer {name = "products", peer_func = @vector} -> i32
    pto.aic_initialize_pipe {id = 0, dir_mask = 1, slot_size = 4096, slot_num = 2}
      (c2v_consumer_buf = %ring : i32)
    %as = pto.make_tensor_view %a, shape = [%rows, %c32], strides = [%c32, %c1] : !in
    %bs = pto.make_tensor_view %b, shape = [%c32, %c32], strides = [%c32, %c1] : !in
    %all = pto.partition_view %bs, offsets = [%c0, %c0], sizes = [%c32, %c32] : !in -> !in_part
    %a1 = pto.alloc_tile : !l1
    %b1 = pto.alloc_tile : !l1
    %a0 = pto.alloc_tile : !left
    %b0 = pto.alloc_tile : !right
    %acc = pto.alloc_tile : !acc
    pto.tload ins(%all : !in_part) outs(%b1 : !l1)
    pto.tmov ins(%b1 : !l1) outs(%b0 : !right)
    scf.for %top = %c0 to %rows step %c32 {
      %from = pto.partition_view %as, offsets = [%top, %c0], sizes = [%c32, %c32] : !in -> !in_part
      pto.tload ins(%from : !in_part) outs(%a1 : !l1)
      pto.tmov ins(%a1 : !l1) outs(%a0 : !left)
      pto.tmatmul ins(%a0, %b0 : !left, !right) outs(%acc : !acc)
      pto.tpush_to_aiv(%acc : !acc) {id = 0, split = 1}
    }
    return
  }

  func.func private @vector(%y: !pto.ptr<f32>, %steps: index)
      attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %c32 = arith.constant 32 : index
    %rows = arith.muli %steps, %c32 : index
    %ring = pto.reserve_buffer {name = "products", size = 8192, location = #pto.address_space<vec>, auto = true} -> i32
    pto.aiv_initialize_pipe {id = 0, dir_mask = 1, slot_size = 4096, slot_num = 2}
      (c2v_consumer_buf = %ring : i32)
    %ys = pto.make_tensor_view %y, shape = [%rows, %c32], strides = [%c32, %c1] : !out
    %core64 = pto.get_subblock_idx
    %core = arith.index_cast %core64 : i64 to index
    %first = arith.muli %core, %c16 : index
    %result = pto.alloc_tile : !half
    scf.for %top = %first to %rows step %c32 {
      %product = pto.tpop_from_aic {id = 0, split = 1} -> !half
      pto.trelu ins(%product : !half) outs(%result : !half)
      pto.tfree_from_aic {id = 0, split = 1}
      %to = pto.partition_view %ys, offsets = [%top, %c0], sizes = [%c16, %c32] : !out -> !out_part
      pto.tstore ins(%result : !half) outs(%to : !out_part)
    }
    return
  }
}
