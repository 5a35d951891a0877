/* Kernels whose totals can be worked out by hand. Each begins with a barrier, to separate it from the dispatch. */
#include "cases.h"

static __thread_local double tile[8192] __attribute__((aligned(64)));

/* 100,000 fused multiply-adds of eight lanes */
static void compute(void) {
  doublev8 v, w;
  simd_load(v, a);
  simd_load(w, b);
  for (int i = 0; i < 25000; i++) v = (((v * w + w) * w + w) * w + w) * w + w;
  simd_store(v, b);
}

CASE(idle) { athread_ssync_array(); }

CASE(one_get) {
  athread_ssync_array();
  if (_PEN == 0) athread_dma_get(tile, job.in, sizeof tile);
}

CASE(all_get) {
  athread_ssync_array();
  athread_dma_get(tile, job.in, sizeof tile);
}

CASE(all_get_in_small_blocks) {
  athread_ssync_array();
  athread_dma_get_stride(tile, job.in, sizeof tile, 32, 96);
}

CASE(one_get_for_all) {
  athread_ssync_array();
  athread_dma_bcast_coll(tile, job.in, sizeof tile);
}

CASE(one_rma) {
  athread_ssync_array();
  if (_PEN == 63) athread_rma_put(tile, sizeof tile, 0, tile, &r);
  athread_rma_wait_value(&r, _PEN == 0);
}

CASE(only_compute) {
  athread_ssync_array();
  compute();
}

CASE(compute_in_turns) {
  athread_ssync_array();
  if (_PEN == 0) compute();
  athread_ssync_array();
  if (_PEN == 1) compute();
}

CASE(get_then_compute) {
  athread_ssync_array();
  athread_dma_get(tile, job.in, sizeof tile);
  compute();
}

CASE(get_while_computing) {
  athread_ssync_array();
  athread_dma_iget(tile, job.in, sizeof tile, &r);
  compute();
  athread_dma_wait_value(&r, 1);
}

CASE(allocate) {
  athread_ssync_array();
  ldm_free(ldm_malloc(100 * _PEN + 100), 100 * _PEN + 100);
}
