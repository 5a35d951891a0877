"""A copy back to the host writes nothing that the original does not write."""

import pytest

from tests.schedule.devices.support import DEVICES, launches_of_equal_run, on_each_device

# Each variable starts a page of its own. Its first page is made read-only, and the nests store only past that.
PROTECTED = """#include <stdio.h>
#include <sys/mman.h>
enum {{ PAGE = 4096, N = 2 * PAGE }};
#define PAGES __attribute__((aligned(PAGE)))
static double y[N], x[N] PAGES, M[16][512] PAGES, *rows[16];
static unsigned char bytes[N] PAGES;
static int counts[N] PAGES;
static struct {{ char tag; float mass; }} P[N] PAGES;
static struct {{ double most; int found; char rest[PAGE]; }} state PAGES;
static void nest(int n, double *v, unsigned char *b, int *c)
{{
#pragma scop
  {body}
#pragma endscop
}}
int main(void)
{{
  void *const locked[] = {{x, M, bytes, counts, P, &state}};
  for (int i = 0; i < N; i++) y[i] = i < PAGE ? -1 : i % 7 - 2, rows[i % 16] = M[i % 16];
  x[1] = __builtin_nan(""), state.most = 9;
  for (int k = 0; k < 6; k++) if (mprotect(locked[k], PAGE, PROT_READ)) return 1;
  nest(N - 3, x, bytes, counts);
  double sum = 0;
  for (int i = 2; i < N; i++) sum += i * (x[i] + M[i % 16][i / 16] + bytes[i] + counts[i] + P[i].mass);
  printf("%.17g %g %d %g\\n", sum, state.most, state.found, x[N - 4]);
}}
"""
EACH = "for (int i = 0; i < n; i++)"
SKIPPING = {
    "maximum behind a pointer": f"for (int j = 0; j < 3; j++) {EACH} if (y[i] * j > v[i]) v[i] = y[i] * j;",
    "never read": f"{EACH} if (y[i] > 0) x[i] = -0.0;",
    "bytes": f"{EACH} if (y[i] > b[i]) b[i] = y[i];",
    "member": f"{EACH} if (y[i] > P[i].mass) P[i].mass += y[i];",
    "row pointers": "for (int i = 0; i < 16; i++) for (int j = 0; j < 500; j++) if (y[512 * i + j] > rows[i][j]) rows[i][j]++;",
    "some are certain": f"{EACH} {{ if (y[i] > v[i]) v[i] = y[i]; if (i >= 5000) v[i] += 1; }}",
    "scalars": f"{EACH} {{ if (y[i] > 99) state.found |= 1; if (y[i] > 0) x[i] = 1; }}",
    "reduced maximum": f"{EACH} if ((int)y[i] - 9 > c[0]) c[0] = (int)y[i] - 9;",
    "reduced count": f"{EACH} if (y[i] > 99) counts[0] += 1; {EACH} if (i > PAGE) x[i] = counts[0];",
    "and": f"{EACH} (void)(y[i] > v[i] && (v[i] = 2));",
    "the other triangle": "for (int i = 0; i < 16; i++) for (int j = 0; j < i; j++) M[i][j] += y[j];",
    "gaps between strides": "for (int i = 1; i < 16; i += 2) for (int j = 0; j < 512; j += 3) M[i][j] = M[i - 1][j] + j;",
}


@pytest.mark.parametrize("target", DEVICES[:2])
@pytest.mark.parametrize("body", SKIPPING.values(), ids=SKIPPING)
def test_read_only_memory_is_not_written(translate, target, body):
    assert launches_of_equal_run(translate(PROTECTED.format(body=body), target=target)) > 0


# The other thread counts in what the nest would store to, if the data said so. A stale copy would lose some counts.
SHARED = """#include <pthread.h>
#include <stdio.h>
enum { N = 20000 };
static double y[N], x[N], z[N];
static int found, is_over;
static void *count(void *counted)
{
  for (; !__atomic_load_n(&is_over, __ATOMIC_RELAXED); ++*(long *)counted)
    *(volatile double *)&x[7] += 1, *(volatile int *)&found ^= 1 << *(long *)counted % 31;
  return 0;
}
int main(void)
{
  long counted = 0;
  int bits = 0;
  pthread_t other;
  for (int i = 0; i < N; i++) y[i] = i % 2 == 0;
  pthread_create(&other, 0, count, &counted);
  for (int again = 0; again < 5; again++) {
#pragma scop
    for (int i = 0; i < N; i++) {
      if (y[i] > 0) x[i] = i;
      if (y[i] > 1) found |= 2;
    }
#pragma endscop
  }
  __atomic_store_n(&is_over, 1, __ATOMIC_RELAXED);
  pthread_join(other, 0);
  for (long k = 0; k < counted % 62; k++) bits ^= 1 << k % 31;
  printf("%d %d %g\\n", x[7] == counted, found == bits, x[8]);
}
"""


@on_each_device
def test_another_threads_elements_are_left_alone(translate, target):
    assert launches_of_equal_run(translate(SHARED, target=target)) >= 5
