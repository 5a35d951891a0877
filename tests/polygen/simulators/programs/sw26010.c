/* Kernels for the SW26010. Those above `begin` check their own results, and pass as they are. */
#include "cases.h"

static __thread_local double tile[4096] __attribute__((aligned(32)));

static __thread_local struct channel {
  volatile unsigned long reply;
  unsigned long expected;
} channel;

static __attribute__((noinline)) void await(struct channel *channel) {
  while (channel->reply < channel->expected) continue;
}

static void get(double *to, double *from, int bytes, int stride, int block) {
  athread_get(PE_MODE, from, to, bytes, (void *)&channel.reply, 0, stride, block);
  channel.expected++;
}

CASE(a_spin_waits_for_many_requests) {
  channel = (struct channel){0};
  for (int i = 0; i < 512; i++) get(tile + i, IN + 511 - i, 8, 0, 0);
  channel.expected -= broken;
  await(&channel);
  for (int i = 0; i < 512; i++) EXPECT(tile[i] == 512 * athread_get_id(-1) + 511 - i);
}

CASE(a_spin_raises_the_word_no_further_than_it_needs) {
  channel = (struct channel){0};
  for (int i = 0; i < 8; i++) get(tile + i, IN, 8, 0, 0);
  channel.expected = 5;
  await(&channel);
  await(&channel);
  EXPECT(channel.reply == 5);
  channel.expected = 8;
  await(&channel);
}

CASE(ldm_holds_60_kb) {
  void *block = ldm_malloc(27 * 1024);
  EXPECT(block && (size_t)block % 32 == 16 && !ldm_malloc(1024));
  ldm_free(block, 27 * 1024);
}

#define EXPECT_LANES(vector, formula)                          \
  do {                                                         \
    __typeof__(vector) lanes = vector;                         \
    for (int i = 0; i < 4; i++) EXPECT(lanes[i] == (formula)); \
  } while (0)

#define CHECK_ARITHMETIC(type, scalar, t)                                                \
  const type x = simd_set_##type(0, 1, 2, 3);                                            \
  type two;                                                                              \
  simd_loade(two, &(scalar){2});                                                         \
  EXPECT_LANES(simd_vma##t(x, two, x) / two, 1.5 * i);                                   \
  EXPECT_LANES(simd_vsqrt##t(simd_vabs##t(-x * x)), i);                                  \
  EXPECT_LANES(simd_vseleq(simd_vfcmpeq(x, two), x, -x), i == 2 ? -i : i);               \
  EXPECT_LANES(simd_vseleq(simd_vfcmplt(x, two), x, -x), i < 2 ? -i : i);                \
  EXPECT_LANES(simd_vseleq(simd_vfcmple(x, two), x, -x), i <= 2 ? -i : i);               \
  EXPECT_LANES(simd_vsellt(x - two, simd_vsellt(-x, x, two), -x), i < 2 ? 2 - i : -i);   \
  EXPECT_LANES(simd_vselle(x - two, x, -x), i <= 2 ? i : -i);                            \
  EXPECT_LANES(simd_vshff(x + two + two, x, 0x4e), i + 2)

CASE(double_vectors) { CHECK_ARITHMETIC(doublev4, double, d); }
CASE(float_vectors) { CHECK_ARITHMETIC(floatv4, float, s); }

CASE(vector_loads_and_stores) {
  doublev4 v;
  simd_loadu(v, a + 3);
  simd_storeu(v + v, b + 5);
  simd_load(v, b + 4 + 2 * broken);
  EXPECT_LANES(v, i ? 2 * a[i + 2] : -1);
  simd_store(simd_set_intv8(0, 1, 2, 3, 4, 5, 6, 7), b);
  int last;
  memcpy(&last, (char *)b + 28, 4);
  EXPECT(last == 7 && b[4] == -1);
}

CASE(only_pe_mode) {
  athread_get(broken ? BCAST_MODE : PE_MODE, IN, b, 8, (void *)&r, 0, 0, 0);
  while (r != 1) continue;
}

static void begin(void) {
  athread_syn(ARRAY_SCOPE, 0xffff);
  channel = (struct channel){0};
}

CASE(idle) { begin(); }

CASE(all_get_4_kb_at_a_time) {
  begin();
  for (int i = 0; i < 8; i++) get(tile + 512 * i, IN, 4096, 0, 0);
  await(&channel);
}

CASE(all_get_in_blocks_of_64) {
  begin();
  get(tile, job.in, sizeof tile, 64, 64);
  await(&channel);
}

CASE(all_get_two_blocks_of_2_kb) {
  begin();
  for (int i = 0; i < 8; i++) get(tile + 512 * i, job.in, 4096, 64, 2048);
  await(&channel);
}

/* 100,000 fused multiply-adds of four lanes */
static void compute(void) {
  doublev4 v, w;
  simd_load(v, a);
  simd_load(w, b);
  for (int i = 0; i < 25000; i++) v = (((v * w + w) * w + w) * w + w) * w + w;
  simd_store(v, b);
}

CASE(only_compute) {
  begin();
  compute();
}

/* The requests are long over when the spin begins. */
CASE(get_compute_and_spin) {
  begin();
  if (_MYID) return;
  double *in = IN;
  for (int i = 0; i < 1000; i++) athread_get(PE_MODE, in, tile + i, 8, (void *)&channel.reply, 0, 0, 0);
  channel.expected = 1000;
  compute();
  await(&channel);
}

CASE(compute_while_polling) {
  begin();
  if (_MYID) return;
  get(tile, IN, 8, 0, 0);
  for (int i = 0; i < 3 && channel.reply < 1; i++) compute();
  await(&channel);
}

/* Right only if the stack is in LDM. */
CASE(transfers_on_the_stack) {
  volatile int done = 0;
  double local[4];
  athread_get(PE_MODE, IN, local, sizeof local, (void *)&done, 0, 0, 0);
  while (!broken && done != 1) continue;
  EXPECT(local[3] == 512 * _MYID + 3 && a[1] == 100 * _MYID + 1);
}
