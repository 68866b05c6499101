// RUN: ptoc-opt %s --split-input-file -p 'pto-order-cores{split=false}' | filecheck %s

// Each kind of core gets its own loop. The load waits for the store, and the next store for the
// load. The second vector core only keeps the counters in step.
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!vec = !pto.tile_buf<vec, 16x16xf32>
!gm = !pto.partition_tensor_view<16x16xf32>
// CHECK-LABEL: @through_gm(
// CHECK-SAME:  %ffts: !pto.ptr<i64> {ptoc.bytes_per_block
// CHECK:       pto.set_ffts %ffts
// CHECK:       pto.section.cube {
// CHECK:         scf.for
// CHECK-NEXT:      pto.sync.wait <PIPE_MTE2>, [[FREE:[0-9]+]]
// CHECK-NEXT:      pto.tstore
// CHECK-NEXT:      pto.sync.set <PIPE_FIX>, [[READY:[0-9]+]]
// CHECK-NEXT:    }
// CHECK:       pto.section.vector {
// CHECK:         scf.if %is_first {
// CHECK:           scf.for
// CHECK-NEXT:        pto.sync.set <PIPE_MTE2>, [[FREE]]
// CHECK-NEXT:        pto.sync.wait <PIPE_MTE2>, [[READY]]
// CHECK-NEXT:        pto.tload
// CHECK:         } else {
// CHECK-NEXT:      scf.for
// CHECK-NEXT:        pto.sync.set <PIPE_MTE2>, [[FREE]]
// CHECK-NEXT:        pto.sync.wait <PIPE_MTE2>, [[READY]]
// CHECK-NEXT:      }
func.func @through_gm(%work: !gm, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %acc = pto.alloc_tile : !acc
  %t = pto.alloc_tile : !vec
  scf.for %i = %c0 to %n step %c1 {
    pto.section.cube {
      pto.tstore ins(%acc : !acc) outs(%work : !gm)
    }
    pto.tload ins(%work : !gm) outs(%t : !vec)
  }
  return
}

// -----

// On A5 a wait holds only the pipe that needs it, and the second vector core has no part.
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!vec = !pto.tile_buf<vec, 16x16xf32>
!gm = !pto.partition_tensor_view<16x16xf32>
// CHECK-LABEL: @by_pipe(
// CHECK-NOT:   pto.set_ffts
// CHECK:       pto.wait_intra_block <PIPE_FIX>, 0
// CHECK-NEXT:  pto.tstore
// CHECK:       pto.tload
// CHECK-NEXT:  pto.set_intra_block <PIPE_MTE2>, 0
// CHECK-NOT:   else
module attributes {pto.target_arch = "a5"} {
  func.func @by_pipe(%work: !gm) {
    %acc = pto.alloc_tile : !acc
    %t = pto.alloc_tile : !vec
    pto.tload ins(%work : !gm) outs(%t : !vec)
    pto.tstore ins(%acc : !acc) outs(%work : !gm)
    return
  }
}

// -----

// A scalar is flushed and fenced before its signal. The author's flag 0 is avoided.
!vec = !pto.tile_buf<vec, 16x16xf32>
// CHECK-LABEL: @scalar(
// CHECK:       pto.store
// CHECK-NEXT:  pto.cmo.cacheinvalid all
// CHECK-NEXT:  pto.fence.barrier_all
// CHECK-NEXT:  pto.sync.set <PIPE_FIX>, 1
// CHECK:       pto.sync.wait <PIPE_MTE2>, 1
// CHECK-NEXT:  pto.cmo.cacheinvalid all
// CHECK-NEXT:  pto.load
func.func @scalar(%p: !pto.ptr<f32>, %x: f32) {
  %c0 = arith.constant 0 : index
  pto.section.cube {
    pto.set_cross_block <PIPE_FIX>, 0
    pto.wait_cross_block <PIPE_FIX>, 0
    pto.store %x, %p[%c0] : !pto.ptr<f32>, index, f32
  }
  %t = pto.alloc_tile : !vec
  %y = pto.load %p[%c0] : !pto.ptr<f32>, index -> f32
  pto.texpands ins(%y : f32) outs(%t : !vec)
  return
}

// -----

// Plain moves become pipes. Their readers work in the ring, and A5 boxes what goes to the cube.
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!mat = !pto.tile_buf<mat, 16x16xf32, blayout=col_major, slayout=row_major>
!left = !pto.tile_buf<left, 16x16xf32, slayout=row_major>
!vec = !pto.tile_buf<vec, 16x16xf32>
// CHECK-LABEL: @pipes(
// CHECK-DAG:   pto.reserve_buffer {{.*}}<vec>
// CHECK-DAG:   pto.reserve_buffer {{.*}}<mat>
// CHECK:       pto.section.cube {
// CHECK:         pto.tpush(%acc,
// CHECK:         pto.tpop([[M:%[a-z_0-9]+]],
// CHECK-NEXT:    pto.tmov ins([[M]] :
// CHECK-NEXT:    pto.tfree
// CHECK:       pto.section.vector {
// CHECK:         pto.tpop([[T:%[a-z_0-9]+]],
// CHECK-NEXT:    pto.texp ins([[T]] :
// CHECK:         pto.tmov ins([[T]] : {{.*}} outs(%boxed
// CHECK-NEXT:    pto.tpush(%boxed,
// CHECK-NEXT:    pto.tfree
module attributes {pto.target_arch = "a5"} {
  func.func @pipes() {
    %acc = pto.alloc_tile : !acc
    %t = pto.alloc_tile : !vec
    %m = pto.alloc_tile : !mat
    %l = pto.alloc_tile : !left
    pto.tmov ins(%acc : !acc) outs(%t : !vec)
    pto.texp ins(%t : !vec) outs(%t : !vec)
    pto.tmov ins(%t : !vec) outs(%m : !mat)
    pto.tmov ins(%m : !mat) outs(%l : !left)
    return
  }
}

// -----

// A kernel whose author signals between the cores is left alone.
// CHECK-LABEL: @ordered(
// CHECK-NEXT:  pto.set_ffts
// CHECK-NEXT:  pto.section.vector {
// CHECK-NEXT:    pto.sync.wait <PIPE_MTE2>, 3
// CHECK-NEXT:  }
// CHECK-NEXT:  pto.section.cube {
// CHECK-NEXT:    pto.sync.set <PIPE_FIX>, 3
// CHECK-NEXT:  }
func.func @ordered(%ffts: !pto.ptr<i64>) {
  pto.set_ffts %ffts : !pto.ptr<i64>
  pto.section.vector {
    pto.sync.wait <PIPE_MTE2>, 3
  }
  pto.section.cube {
    pto.sync.set <PIPE_FIX>, 3
  }
  return
}
