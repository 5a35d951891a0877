/* Each case is correct unless `broken`. A comment marks the line to blame, with the rule and part of the message. */
#include "cases.h"

/* RMA. Low CPEs run first, so where the order matters there is a case for each direction. */

static void send_once(int sender, int receiver) {
  if (_PEN == sender) athread_rma_put(a, sizeof a, receiver, b, &r);
  if (_PEN == receiver) athread_rma_wait_value(&r, 1);
}

CASE(send_to_a_later_cpe_without_a_barrier) {
  if (!broken) athread_ssync_array();
  if (_PEN == 0) athread_rma_put(a, 8, 9, b, &r); // [missing-barrier] raises 'r' on CPE 9, which has not been zeroed
  if (_PEN == 9) athread_rma_wait_value(&r, 1);
}

CASE(send_to_an_earlier_cpe_without_a_barrier) {
  if (!broken) athread_ssync_array();
  if (_PEN == 9) athread_rma_put(a, 8, 0, b, &r); // [missing-barrier] writes 'b' on CPE 0, which that CPE has not
  if (_PEN == 0) athread_rma_wait_value(&r, 1);
}

CASE(earlier_receiver_zeroes_after_the_barrier) {
  athread_ssync_array();
  if (_PEN == 0 && broken) r = 0;
  if (_PEN == 9) athread_rma_put(a, 8, 0, b, &r); // [missing-barrier] raises 'r' on CPE 0
  if (_PEN == 0) athread_rma_wait_value(&r, 1);
}

CASE(later_receiver_zeroes_after_the_barrier) {
  athread_ssync_array();
  if (_PEN == 9 && broken) r = 0; // [in-flight] a barrier is missing
  send_once(0, 9);
}

CASE(earlier_receiver_still_reads) {
  athread_ssync_array();
  if (_PEN == 0) sink = b[broken ? 0 : 1];
  if (_PEN == 9) athread_rma_put(a, 8, 0, b, &r); // [missing-barrier] note: CPE 0 reads it here
  if (_PEN == 0) athread_rma_wait_value(&r, 1);
}

CASE(later_receiver_still_reads) {
  athread_ssync_array();
  if (_PEN == 9 && broken) sink = b[0]; // [in-flight] note: CPE 0 starts that RMA put here
  send_once(0, 9);
}

CASE(barrier_of_the_wrong_group) {
  if (broken) CRTS_ssync_row();
  else CRTS_ssync_col();
  if (_ROW == 7) athread_rma_col_bcast(b, a, sizeof a, &r); // [missing-barrier] this RMA broadcast writes 'b' on CPE
  athread_rma_wait_value(&r, 1);
}

CASE(sender_reuses_its_source) {
  athread_ssync_array();
  if (_COL == 2) athread_rma_row_ibcast(b, a, sizeof a, &l, &r);
  athread_rma_wait_value(&r, 1);
  if (!broken) athread_rma_wait_value(&l, _COL == 2);
  a[0] = 0; // [in-flight] waits for 'l' to reach 1
}

CASE(sender_ignores_its_own_copy) {
  athread_ssync_array();
  if (_PEN == 3) athread_rma_bcast(b, a, sizeof a, &r); // [missing-wait] CPE 3 returns
  if (_PEN != 3 || !broken) athread_rma_wait_value(&r, 1);
}

CASE(send_to_a_cpe_that_has_returned) {
  athread_ssync_array();
  if (_PEN == 9) athread_rma_put(a, 8, 0, b, &r); // [missing-wait] CPE 9: CPE 0 returns while this RMA put
  if (_PEN == 0 && !broken) athread_rma_wait_value(&r, 1);
}

/* CPE 2 sends only after CPE 0's first wait has been simulated, but nothing makes it do so. */
CASE(two_senders_share_a_reply_word) {
  athread_ssync_array();
  if (_PEN == 0) {
    athread_rma_wait_value(&r, broken ? 1 : 2);
    sink = b[1];
    athread_rma_wait_value(&r, 2);
  }
  if (_PEN == 1) athread_rma_put(a, 8, 0, b + 1, &r);
  if (_PEN == 1 || _PEN == 2) athread_ssync(PP_SCOPE, 3 - _PEN);
  if (_PEN == 1 || _PEN == 2) athread_ssync(PP_SCOPE, 3 - _PEN);
  if (_PEN == 1 || _PEN == 2) athread_ssync(PP_SCOPE, 3 - _PEN);
  if (_PEN == 2) athread_rma_put(a, 8, 0, b + 2, &r); // [missing-barrier] raises 'r' on CPE 0
}

CASE(get_of_data_that_is_being_written) {
  athread_ssync_array();
  if (_PEN == 0 && broken) a[0] = 1;
  if (_PEN == 9) athread_rma_get(b, 8, 0, a, &r); // [missing-barrier] this RMA get reads 'a' on CPE 0
  if (_PEN == 0) athread_rma_wait_value(&r, 1);
}

CASE(past_a_remote_buffer) {
  athread_ssync_array();
  athread_rma_put(a, sizeof a, _PEN ^ 1, b + broken, &r); // [out-of-bounds] byte 128 of 'b'
  athread_rma_wait_value(&r, 1);
}

CASE(rma_to_main_memory) {
  athread_ssync_array();
  athread_rma_put(a, 8, _PEN ^ 1, broken ? global : b, &r); // [not-in-ldm] the destination is not in LDM
  athread_rma_wait_value(&r, 1);
}

CASE(one_word_for_both_replies) {
  athread_ssync_array();
  athread_rma_iput(a, broken ? &r : &l, 8, _PEN ^ 1, b, &r); // [bad-argument] reply word are the same
  athread_rma_wait_value(&l, 1);
  athread_rma_wait_value(&r, 1);
}

CASE(no_such_cpe) {
  athread_ssync_array();
  athread_rma_put(a, 8, broken ? _PEN + 1 : _PEN ^ 1, b, &r); // [bad-argument] there is no CPE 64
  athread_rma_wait_value(&r, 1);
}

CASE(broadcast_over_its_own_source) {
  athread_ssync_array();
  if (_PEN == 0) athread_rma_bcast(a + (broken ? 1 : 2), a, 16, &r); // [bad-argument] would overlap the source
  athread_rma_wait_value(&r, 1);
}

CASE(multicast_to_the_senders_row) {
  athread_ssync_array();
  if (_PEN == 0) athread_rma_row_mcast(b, a, 8, 2 + broken, &r); // [unsupported] the mask holds the sender
  athread_rma_wait_value(&r, _ROW == 1);
}

CASE(collective_with_different_roots) {
  athread_rma_row_bcast_coll(b, a, 8, broken ? _COL : 3); // [collective-mismatch] collective RMA broadcast differs
}

CASE(collective_with_a_tid_for_a_column) {
  athread_rma_row_bcast_coll(b, a, 8, broken ? 8 * _ROW : 0); // [bad-argument] the root, 8, is not a member
}

/* Barriers */

CASE(one_cpe_skips_the_barrier) {
  if (_PEN != 17 || !broken) athread_ssync_array(); // [deadlock] note: CPE 17: returned
}

CASE(barriers_in_different_orders) {
  if (_PEN == 9 && broken) CRTS_ssync_col();
  CRTS_ssync_row();
  CRTS_ssync_col(); // [deadlock] waiting in a barrier of 8 CPEs
}

CASE(barrier_without_the_caller) {
  athread_ssync(ROW_SCOPE, broken ? 0x0f : 0xff); // [bad-argument] CPE 4: scope
}

CASE(ssync_of_the_array) {
  athread_ssync(broken ? ARRAY_SCOPE : COL_SCOPE, 0xff); // [unsupported] returns from the calling function
}

/* Loads and stores */

CASE(load_from_the_heap) {
  sink = (broken ? job.in : a)[1]; // [direct-access] reads main memory directly
}

CASE(store_to_a_global) {
  if (broken) global[2] = 1; // [direct-access] writes 'global' in main memory
}

CASE(read_the_argument_in_place) {
  sink = (broken ? (const struct job *)job_address : &job)->launch; // [direct-access] reads main memory
}

CASE(memcpy_from_the_heap) {
  memcpy(a, broken ? IN : b, sizeof a); // [direct-access] reads main memory
}

CASE(index_past_an_ldm_array) {
  a[15 + job.broken] = 0; // [out-of-bounds] writes byte 128 of 'a'
}

CASE(index_before_an_ldm_array) {
  sink = b[-job.broken]; // [out-of-bounds] reads byte -8 of 'b'
}

CASE(misaligned_vector_load) {
  doublev8 v;
  simd_load(v, a + (broken ? 4 : 8)); // [misaligned] reads a vector at 32 bytes past
  simd_store(v, b);
}

CASE(misaligned_vector_store) {
  simd_store(simd_vcpyfs(1), (float *)b + (broken ? 4 : 8)); // [misaligned] writes a vector at 16 bytes past
}

CASE(buffer_without_the_aligned_attribute) {
  static __thread_local double plain[8];
  simd_store(simd_vcpyfd(1), broken ? plain : a); // [misaligned] align the buffer
}

/* LDM */

CASE(ignore_a_failed_allocation) {
  long size = get_allocatable_size() + broken;
  volatile char *block = ldm_malloc(size);
  block[0] = 1; // [out-of-bounds] ldm_malloc returns one when LDM is full
  ldm_free((void *)block, size);
}

CASE(stack_too_large) {
  volatile char local[broken ? 230000 : 200000];
  athread_dma_barrier(); // [ldm-overflow] bytes of stack
  local[0] = 1;
  sink = local[0];
}

CASE(past_an_allocated_block) {
  volatile int *first = ldm_malloc(64), *second = ldm_malloc(64);
  first[15 + broken] = 1; // [out-of-bounds] byte 64 of the block from
  ldm_free((void *)first, 64);
  ldm_free((void *)second, 64);
}

CASE(use_after_free) {
  volatile int *block = ldm_malloc(64);
  ldm_free((void *)block, 64);
  if (broken) block[0] = 1; // [out-of-bounds] unallocated LDM
}

CASE(free_in_flight) {
  void *block = ldm_malloc(64);
  athread_dma_iget(block, IN, 64, &r);
  if (!broken) athread_dma_wait_value(&r, 1);
  ldm_free(block, 64); // [in-flight] frees the block from
}

CASE(free_with_the_wrong_size) {
  ldm_free(ldm_malloc(64), broken ? 32 : 64); // [ldm-heap] frees 32 bytes of a block of 64
}

CASE(free_twice) {
  void *block = ldm_malloc(64);
  ldm_free(block, 64);
  if (broken) ldm_free(block, 64); // [ldm-heap] not a live block
}

CASE(leak) {
  void *block = ldm_malloc(64); // [ldm-heap] returns without freeing
  if (!broken) ldm_free(block, 64);
}
