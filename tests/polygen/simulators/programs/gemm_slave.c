/* A matrix product with both DMA and RMA double-buffered. Each CPE holds a 64 x 64 tile of C. Of every 256 steps
 * of k it fetches 32, and broadcasts its tile of A along its row and its tile of B down its column.
 * -DNO_DMA_WAIT, -DNO_RMA_WAIT and -DNO_BARRIER break it. */
#include <simd.h>
#include <slave.h>
#include <string.h>

#include "gemm.h"

#ifdef SINGLE
typedef floatv8 vector;
#define splat simd_vcpyfs
#else
typedef doublev8 vector;
#define splat simd_vcpyfd
#endif

#define FENCE() asm volatile("memb" ::: "memory")

enum { TILE = 64, DEPTH = 32, MESH = 8 };

static __thread_local struct gemm job;
static __thread_local struct {
  real c[TILE * TILE], own_a[2][TILE * DEPTH], own_b[2][DEPTH * TILE], a[2][TILE * DEPTH], b[2][DEPTH * TILE];
} ldm __attribute__((aligned(64)));
static __thread_local volatile int c_moved, fetched[2], sent, received;

static long clamp(long value, long limit) { return value < 0 ? 0 : value < limit ? value : limit; }

/* Starts to move a tile of `height` x `width`, of which `rows` x `columns` exist. Returns the number of requests. */
static int move(int put, real *tile, long height, long width, real *matrix, long pitch, long rows, long columns,
                volatile int *reply) {
  rows = clamp(rows, height), columns = clamp(columns, width);
  long bytes = columns * sizeof(real), gap = pitch * sizeof(real) - bytes;
  if (!put && (rows < height || columns < width)) memset(tile, 0, height * width * sizeof(real));
  if (!rows || !columns) return 0;
  FENCE();
  if (columns == width) {
    if (put) athread_dma_iput_stride(matrix, tile, rows * bytes, bytes, gap, reply);
    else athread_dma_iget_stride(tile, matrix, rows * bytes, bytes, gap, reply);
    return 1;
  }
  for (long i = 0; i < rows; i++) {
    if (put) athread_dma_iput(matrix + i * pitch, tile + i * width, bytes, reply);
    else athread_dma_iget(tile + i * width, matrix + i * pitch, bytes, reply);
  }
  return rows;
}

static void move_c(int put, long i, long j) {
  c_moved = 0;
  int requests = move(put, ldm.c, TILE, TILE, job.c + i * job.n + j, job.n, job.m - i, job.n - j, &c_moved);
  athread_dma_wait_value(&c_moved, requests);
  FENCE();
}

static int fetch(int slot, long i, long j, long k) {
  long ka = k + DEPTH * _COL, kb = k + DEPTH * _ROW;
  fetched[slot] = 0;
  return move(0, ldm.own_a[slot], TILE, DEPTH, job.a + i * job.k + ka, job.k, job.m - i, job.k - ka, &fetched[slot]) +
         move(0, ldm.own_b[slot], DEPTH, TILE, job.b + kb * job.n + j, job.n, job.k - kb, job.n - j, &fetched[slot]);
}

static void share(int slot, int step) {
  sent = received = 0;
#ifndef NO_BARRIER
  athread_ssync_array();
#endif
  if (_COL == step) athread_rma_row_ibcast(ldm.a[step % 2], ldm.own_a[slot], sizeof ldm.a[0], &sent, &received);
  if (_ROW == step) athread_rma_col_ibcast(ldm.b[step % 2], ldm.own_b[slot], sizeof ldm.b[0], &sent, &received);
}

static void await_shared(int step) {
#ifndef NO_RMA_WAIT
  athread_rma_wait_value(&received, 2);
  athread_rma_wait_value(&sent, (_COL == step) + (_ROW == step));
#endif
  FENCE();
}

#define EACH_ROW(action) action(0) action(1) action(2) action(3)
#define LOAD(r)                               \
  vector left##r, right##r;                   \
  simd_load(left##r, c + (i + r) * TILE + j); \
  simd_load(right##r, c + (i + r) * TILE + j + 8);
#define UPDATE(r)                             \
  vector a##r = splat(a[(i + r) * DEPTH + k]); \
  left##r = simd_vmad(a##r, left, left##r);   \
  right##r += a##r * right;
#define STORE(r)                               \
  simd_store(left##r, c + (i + r) * TILE + j); \
  simd_store(right##r, c + (i + r) * TILE + j + 8);

static void multiply_tiles(real *c, const real *a, const real *b) {
  for (int i = 0; i < TILE; i += 4)
    for (int j = 0; j < TILE; j += 16) {
      EACH_ROW(LOAD)
      for (int k = 0; k < DEPTH; k++) {
        vector left, right;
        simd_load(left, b + k * TILE + j);
        simd_load(right, b + k * TILE + j + 8);
        EACH_ROW(UPDATE)
      }
      EACH_ROW(STORE)
    }
}

static void multiply_block(long i, long j) {
  move_c(0, i, j);
  int requests = fetch(0, i, j, 0);
  for (long k = 0, slot = 0; k < job.k; k += MESH * DEPTH, slot ^= 1) {
#ifndef NO_DMA_WAIT
    athread_dma_wait_value(&fetched[slot], requests);
#endif
    FENCE();
    if (k + MESH * DEPTH < job.k) requests = fetch(slot ^ 1, i, j, k + MESH * DEPTH);
    share(slot, 0);
    for (int step = 0; step < MESH; step++) {
      await_shared(step);
      if (step + 1 < MESH) share(slot, step + 1);
      if (i < job.m && j < job.n) multiply_tiles(ldm.c, ldm.a[step % 2], ldm.b[step % 2]);
    }
  }
  move_c(1, i, j);
}

void multiply(void *argument) {
  athread_dma_get(&job, argument, sizeof job);
  for (long i = 0; i < job.m; i += MESH * TILE)
    for (long j = 0; j < job.n; j += MESH * TILE) multiply_block(i + TILE * _ROW, j + TILE * _COL);
}
