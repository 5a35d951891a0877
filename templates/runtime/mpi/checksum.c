#pragma once
#include "hash.c"
#include "messages.c"

/* The checksum by which ranks see that a nest has the same input on all of them. */

static struct {
  unsigned long sum, count;
} polygen_checksum;

/* Add a value. All ranks add theirs in the same order. */
POLYGEN_API void polygen_check_value(const void *value, long size)
{
  polygen_checksum.sum += polygen_hash_number(++polygen_checksum.count * 0xd6e8feb86659fd93ul, value, size);
}

/* Add elements. Long runs are collected in the current message first, so that those that overlap are read once. */
POLYGEN_API void polygen_check_elements(int array, long row, const void *first, long size, long count, long pitch)
{
  if (array >= 0 && size > 0 && pitch == size && count * size >= 64)
    polygen_include(array, row, first, size, count, pitch);
  else
    for (long k = 0; k < count; k++)
      polygen_check_value((const char *)first + k * pitch, size);
}

/* Return the checksum of all that was added since the last call. Its value does not depend on the threads. */
POLYGEN_API long polygen_take_checksum(void)
{
  const struct polygen_message message = polygen_take_message();
  const long chunk = 1 << 16, lanes = message.count < 64 && message.bytes > chunk ? 64 : 1;
  unsigned long sum = polygen_checksum.sum;
#ifdef _OPENMP
#pragma omp parallel for schedule(static, 1) reduction(+ : sum) if (message.bytes > 16 * chunk)
#endif
  for (long task = 0; task < message.count * lanes; task++) {
    const struct polygen_run *const run = &message.runs[task / lanes];
    for (long done = task % lanes * chunk; done < run->bytes; done += lanes * chunk)
      sum += polygen_hash(polygen_mix(polygen_mix(task + 1) + done), run->start + done,
          polygen_min(chunk, run->bytes - done));
  }
  polygen_discard(message.runs);
  polygen_checksum.sum = polygen_checksum.count = 0;
  return sum;
}

/* The rounding mode, flush-to-zero and traps. */
POLYGEN_API long polygen_floating_point_mode(void)
{
  unsigned long control = 0;
#if defined __x86_64__
  control = __builtin_ia32_stmxcsr() & ~63u; /* without the flags */
#elif defined __aarch64__
  __asm__ __volatile__("mrs %0, fpcr" : "=r"(control));
#endif
  return control << 32 | (polygen_c_fegetround ? polygen_c_fegetround() : 0);
}
