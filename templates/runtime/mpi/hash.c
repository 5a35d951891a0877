#pragma once
#include "libc.h"

/* 64-bit hash functions. */

POLYGEN_API unsigned long polygen_mix(unsigned long bits)
{
  bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15ul;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ul;
  return bits ^ bits >> 32;
}

/* Hash bytes. Each word is mixed with its position, and the results are added, so that no word waits for the one
 * before. */
POLYGEN_API unsigned long polygen_hash(unsigned long position, const void *start, long bytes)
{
  unsigned long sum = 0, word, rest = 0;
  long done = 0;
  for (; done + 8 <= bytes; done += 8) {
    __builtin_memcpy(&word, (const char *)start + done, 8);
    sum += polygen_mix(word + (position += 0x94d049bb133111ebul));
  }
  if (done == bytes)
    return sum;
  for (; done < bytes; done++)
    rest = rest << 8 | ((const unsigned char *)start)[done];
  return sum + polygen_mix(rest + position + 0x94d049bb133111ebul);
}

/* Hash one number. A negative size is that of a long double, real or complex, whose padding may hold anything. */
POLYGEN_API unsigned long polygen_hash_number(unsigned long position, const void *number, long size)
{
  const long whole = sizeof(long double), used = __LDBL_MANT_DIG__ == 64 ? 10 : whole;
  unsigned long sum = size > 0 ? polygen_hash(position, number, size) : 0;
  for (long done = 0; done < -size; done += whole)
    sum += polygen_hash(position + done, (const char *)number + done, used);
  return sum;
}
