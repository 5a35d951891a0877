/* What the calls do. Each case checks its own results. */
#include <math.h>

#include "cases.h"

CASE(ids) {
  EXPECT(_PEN == 8 * _ROW + _COL && _MYID == _PEN && athread_get_id(-1) == _PEN && _CGN == 0);
  EXPECT(CRTS_tid == _PEN && CRTS_rid == _ROW && CRTS_cid == _COL && CRTS_cgn == 0);
  EXPECT(CRTS_smng_get_tid() == _PEN && CRTS_smng_get_rid() == _ROW && CRTS_smng_get_cid() == _COL);
  EXPECT(CRTS_smng_get_cgn() == 0 && (CRTS_smng_get_spcn() == 5) == (_PEN == 18 || _PEN == 19 || _PEN == 26 || _PEN == 27));
  athread_dma_put(job.out + _PEN, a, 8); /* two CPEs with one id would race */
}

CASE(stride_is_the_gap_in_main_memory) {
  athread_dma_get_stride(b, IN, 48, 16, 24);
  for (int i = 0; i < 6; i++) EXPECT(b[i] == 512 * _PEN + i / 2 * 5 + i % 2);
  EXPECT(b[6] == -1);
  CRTS_dma_iput_stride(OUT, a, 32, 8, 8, &r);
  CRTS_dma_wait_value(&r, 1);
  CRTS_dma_barrier();
  CRTS_dma_get(b, OUT, 64);
  for (int i = 0; i < 8; i++) EXPECT(b[i] == (i % 2 ? 0 : a[i / 2]));
}

CASE(old_forms_take_the_source_and_the_stride_first) {
  static __thread_local volatile unsigned long done;
  done = 0;
  athread_get(PE_MODE, IN, b, 32, (void *)&done, 0, 24, 16);
  athread_put(PE_MODE, a, OUT, 16, (void *)&done, 16, 8);
  while (done != 2) continue;
  asm volatile("memb" ::: "memory");
  EXPECT(b[2] == 512 * _PEN + 5);
  athread_dma_barrier();
  athread_dma_get(b, OUT, 32);
  EXPECT(b[0] == a[0] && b[1] == 0 && b[3] == a[1]);
}

CASE(replies_count_up_and_waits_do_not_reset_them) {
  for (int i = 0; i < 3; i++) athread_dma_iget(b + i, IN + i, 8, &r);
  EXPECT(r == 0);
  athread_dma_wait_value(&r, 3);
  athread_dma_wait_value(&r, 2);
  EXPECT(r == 3);
}

CASE(data_lands_at_the_wait) {
  char *text = strcpy((char *)b, "old");
  athread_dma_iget(b, OUT, 8, &r);
  char *volatile unwatched = text;
  EXPECT(strlen(unwatched) == 3);
  athread_dma_wait_value(&r, 1);
  EXPECT(strlen(unwatched) == 0);
}

CASE(dma_barrier_orders_requests_in_flight) {
  athread_dma_iget(b, IN, 8, &r);
  athread_dma_barrier();
  athread_dma_iput(IN, a + 1, 8, &r);
  athread_dma_barrier();
  athread_dma_iget(b + 1, IN, 8, &r);
  athread_dma_wait_value(&r, 3);
  EXPECT(b[0] == 512 * _PEN && b[1] == a[1]);
}

CASE(collective_dma) {
  athread_dma_bcast_coll(b, job.in + 7, 8);
  athread_dma_row_bcast_coll(b + 1, job.in + _ROW, 8);
  athread_dma_col_bcast_stride_coll(b + 2, job.in + _COL, 16, 8, 72);
  EXPECT(b[0] == 7 && b[1] == _ROW && b[2] == _COL && b[3] == _COL + 10);
}

CASE(one_cpe_gets_for_its_row_or_column) {
  athread_ssync_array();
  if (_COL == 2) CRTS_dma_row_ibcast(b, job.in + _ROW, 8, &r);
  if (_ROW == 5) CRTS_dma_col_ibcast_stride(b + 1, job.in + _COL, 16, 8, 72, &r);
  athread_dma_wait_value(&r, 2);
  EXPECT(b[0] == _ROW && b[1] == _COL && b[2] == _COL + 10);
}

CASE(rma_put_and_get) {
  int next = (_PEN + 1) % 64, previous = (_PEN + 63) % 64;
  athread_ssync_array();
  athread_rma_iput(a + 1, &l, 8, next, b, &r);
  athread_rma_iget(b + 1, &l, 8, next, a + 2, &r);
  athread_rma_wait_value(&l, 2);
  athread_rma_wait_value(&r, 2);
  EXPECT(b[0] == 100 * previous + 1 && b[1] == 100 * next + 2);
}

CASE(broadcasts_reach_the_sender_too) {
  athread_ssync_array();
  if (_PEN == 10) athread_rma_ibcast(b, a, &l, 8, &r);
  if (_COL == 3) CRTS_rma_row_bcast(b + 1, a, 8, &r);
  if (_ROW == 4) athread_rma_col_ibcast(b + 2, a, 8, &l, &r);
  athread_rma_wait_value(&r, 3);
  athread_rma_wait_value(&l, _PEN == 10 || _ROW == 4);
  EXPECT(b[0] == 1000 && b[1] == 100 * (8 * _ROW + 3) && b[2] == 100 * (32 + _COL));
}

CASE(broadcast_in_place) {
  athread_ssync_array();
  if (_PEN == 5) athread_rma_bcast(a, a, sizeof a, &r);
  athread_rma_wait_value(&r, 1);
  EXPECT(a[15] == 515);
}

CASE(collective_rma_needs_no_barrier) {
  athread_rma_bcast_coll(b, a, 8, 10);
  athread_rma_row_bcast_coll(b + 1, a, 8, 3);
  athread_rma_col_bcast_coll(a, a, 8, 4);
  EXPECT(b[0] == 1000 && b[1] == 100 * (8 * _ROW + 3) && a[0] == 100 * (32 + _COL));
}

CASE(multicast_picks_whole_rows_or_columns) {
  athread_ssync_array();
  if (_PEN == 0) athread_rma_row_mcast(b, a + 1, 8, 0x06, &r);
  if (_PEN == 0) athread_rma_col_imcast(b + 1, a + 2, 8, &l, 0x80, &r);
  int in_rows = _ROW == 1 || _ROW == 2;
  athread_rma_wait_value(&r, in_rows + (_COL == 7));
  athread_rma_wait_value(&l, _PEN == 0);
  EXPECT(b[0] == (in_rows ? 1 : -1) && b[1] == (_COL == 7 ? 2 : -1));
}

CASE(spin_until_another_cpe_sends) {
  athread_syn(ARRAY_SCOPE, 0xffff);
  while (_PEN < 63 && r == 0) continue;
  asm volatile("memb" ::: "memory");
  b[0]++;
  if (_PEN > 0) athread_rma_put(b, 8, _PEN - 1, b, &r);
  EXPECT(b[0] == 63 - _PEN);
}

CASE(a_message_back_releases_a_buffer) {
  athread_ssync(PP_SCOPE, _PEN ^ 1);
  for (int round = 1; round <= 3; round++) {
    if (_PEN % 2) athread_rma_wait_value(&r, round);
    b[0]++;
    athread_rma_put(b, 8, _PEN ^ 1, b, &r);
    if (_PEN % 2 == 0) athread_rma_wait_value(&r, round);
  }
  EXPECT(b[0] == 5);
}

CASE(long_loop_on_one_word_is_no_deadlock) {
  for (int i = 0; i < 9000000 && _PEN == 0; i++) sink = sink + 1;
  EXPECT(sink == (_PEN ? 0 : 9000000));
}

CASE(ldm_starts_each_launch_as_garbage) {
  static __thread_local volatile double plain, initialized = 5;
  EXPECT(isnan(plain) && initialized == 5);
  plain = 1;
}

CASE(ldm_malloc_reuses_freed_room) {
  long room = get_allocatable_size();
  char *first = ldm_malloc(100000), *second = ldm_malloc(100000);
  EXPECT(first && second && !ldm_malloc(100000) && get_allocatable_size() == room - 200000);
  ldm_free(first, 100000);
  EXPECT(CRTS_pldm_malloc(100000) == first);
  CRTS_pldm_free(first, 100000);
  ldm_free(second, 100000);
  EXPECT(CRTS_pldm_get_free_size() == room);
}

CASE(constants_stack_and_libm_are_in_reach) {
  static const double table[4] = {1, 4, 9, 16};
  double local[4];
  memcpy(local, table, sizeof local);
  EXPECT(sqrt(local[_PEN % 4]) == _PEN % 4 + 1 && exp(table[_PEN % 4]) > 2);
}

#define EXPECT_LANES(vector, formula)                      \
  do {                                                     \
    __typeof__(vector) lanes = vector;                     \
    for (int i = 0; i < 8; i++) EXPECT(lanes[i] == (formula)); \
  } while (0)

#define CHECK_ARITHMETIC(type, t)                                                  \
  type x = simd_set_##type(0, 1, 2, 3, 4, 5, 6, 7), two = simd_vcpyf##t(2);        \
  EXPECT_LANES(simd_vma##t(x, two, x), 3 * i);                                     \
  EXPECT_LANES(simd_vms##t(x, x, two), i * i - 2);                                 \
  EXPECT_LANES(simd_vnma##t(x, x, two), 2 - i * i);                                \
  EXPECT_LANES(simd_vdiv##t(x, two), i / 2.0);                                     \
  EXPECT_LANES(simd_vsqrt##t(simd_vabs##t(-x * x)), i);                            \
  EXPECT_LANES(simd_smax##t(simd_smin##t(x, two + two), two), i < 2 ? 2 : i > 4 ? 4 : i); \
  EXPECT_LANES(simd_vfseleq##t(simd_vfcmpeq##t(x, two), x, -x), i == 2 ? -i : i);  \
  EXPECT_LANES(simd_vfseleq##t(simd_vfcmplt##t(x, two), x, -x), i < 2 ? -i : i);   \
  EXPECT_LANES(simd_vfseleq##t(simd_vfcmple##t(x, two), x, -x), i <= 2 ? -i : i);  \
  EXPECT_LANES(simd_vfsellt##t(x - two, x, -x), i < 2 ? i : -i);                   \
  EXPECT_LANES(simd_vfselle##t(x - two, x, -x), i <= 2 ? i : -i);                  \
  EXPECT(simd_reduc_plus##t(x) == 28 && simd_reduc_smax##t(x) == 7 && simd_reduc_smin##t(-x) == -7)

CASE(double_vectors) { CHECK_ARITHMETIC(doublev8, d); }
CASE(float_vectors) { CHECK_ARITHMETIC(floatv8, s); }

CASE(vector_loads_and_stores) {
  doublev8 v;
  simd_loadu(v, a + 3);
  simd_storeu(v + v, b + 1);
  simd_load(v, b);
  EXPECT_LANES(v, i ? 2 * a[i + 2] : -1);
  simd_store(simd_set_intv16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), b);
  int last;
  memcpy(&last, (char *)b + 60, 4);
  EXPECT(last == 15 && sizeof(floatv8) == 32);
}
