/* Calls `original` and `translated` on equal data, at awkward sizes and with and without overlap, and compares.
   It also checks that `translated` does not store to an array that `original` only reads. */
#define _DEFAULT_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Subscripts of generated loops stay within HALF of the middle of every array. */
enum { HALF = 96, SIDE = 2 * HALF };

typedef void kernel(int n, int m, int ld, T *p, T *q, T *f, T **r, T *out);
kernel original, translated;

T A[SIDE][SIDE], B[SIDE][SIDE], C[SIDE][SIDE], x[SIDE], y[SIDE];
int idx[SIDE];
static T lines[4 * SIDE], flat[SIDE * SIDE + 4 * SIDE], rows[SIDE][SIDE], out[16];

static const struct { const char *name; T *data; size_t count; } arrays[] = {
#define ARRAY(name) {#name, (T *)name, sizeof name / sizeof(T)}
    ARRAY(A), ARRAY(B), ARRAY(C), ARRAY(x), ARRAY(y), ARRAY(lines), ARRAY(flat), ARRAY(rows), ARRAY(out),
};
enum { ARRAYS = sizeof arrays / sizeof *arrays };

static const struct { int n, m, ld, distance, distinct_rows; } calls[] = {
    {0, 0, SIDE, SIDE, SIDE},  {1, 1, SIDE, SIDE, SIDE},   {0, 5, SIDE, SIDE, SIDE}, {6, 0, SIDE, SIDE, SIDE},
    {2, 3, SIDE, SIDE, SIDE},  {19, 11, SIDE, SIDE, SIDE}, {9, 20, 21, SIDE, SIDE},  {16, 16, 16, 16, SIDE},
    {7, 9, 3, 0, 5},           {8, 5, 0, 1, 1},            {5, 8, -9, -2, SIDE},     {6, 6, 6, 7, 9},
};

static void reset(T *const *start)
{
  for (int a = 0; a < ARRAYS; a++)
    memcpy(arrays[a].data, start[a], arrays[a].count * sizeof(T));
}

static void call(kernel *function, size_t number)
{
  static T *table[SIDE];
  for (int row = 0; row < SIDE; row++)
    table[row] = rows[row * 5 % SIDE % calls[number].distinct_rows] + HALF;
  T *const p = lines + SIDE;
  function(calls[number].n, calls[number].m, calls[number].ld, p, p + calls[number].distance,
           flat + HALF * SIDE + 2 * SIDE, table + HALF, out);
}

/* Changes the whole pages of an array, and returns whether it has any. */
static int protect(int a, int access)
{
  const size_t page = sysconf(_SC_PAGESIZE), first = ((size_t)arrays[a].data + page - 1) / page * page;
  const size_t end = (size_t)(arrays[a].data + arrays[a].count) / page * page;
  return first < end && mprotect((void *)first, end - first, access) == 0;
}

static sigjmp_buf stored;

static void on_original_store(int signal) { siglongjmp(stored, signal); }

static void on_translated_store(int signal)
{
  puts("the translation stores to an array that the original only reads");
  fflush(stdout);
  _exit(signal);
}

static void call_on_read_only(int a, size_t number, T *const *start)
{
  reset(start);
  if (!protect(a, PROT_READ))
    return;
  if (!sigsetjmp(stored, 1)) {
    signal(SIGSEGV, on_original_store);
    call(original, number);
    protect(a, PROT_READ | PROT_WRITE);
    reset(start);
    protect(a, PROT_READ);
    signal(SIGSEGV, on_translated_store);
    call(translated, number);
  }
  signal(SIGSEGV, SIG_DFL);
  protect(a, PROT_READ | PROT_WRITE);
}

int main(void)
{
  T *start[ARRAYS], *expected[ARRAYS];
  unsigned seed = 1;
  for (int a = 0; a < ARRAYS; a++) {
    start[a] = malloc(arrays[a].count * sizeof(T));
    expected[a] = malloc(arrays[a].count * sizeof(T));
    for (size_t at = 0; at < arrays[a].count; at++) {
      seed = seed * 1664525u + 1013904223u;
      start[a][at] = (T)0.5 != 0 ? (T)((seed >> 8) / 16777216.0 - 0.5) : (T)(seed >> 8);
    }
  }
  for (int at = 0; at < SIDE; at++)
    idx[at] = at * 37 % 23 - 4;

  for (size_t number = 0; number < sizeof calls / sizeof *calls; number++) {
    reset(start);
    call(original, number);
    for (int a = 0; a < ARRAYS; a++)
      memcpy(expected[a], arrays[a].data, arrays[a].count * sizeof(T));
    reset(start);
    call(translated, number);
    for (int a = 0; a < ARRAYS; a++)
      for (size_t at = 0; at < arrays[a].count; at++) {
        const T want = expected[a][at], got = arrays[a].data[at];
        if (want != got && (want == want || got == got)) {
          printf("call %zu: %s[%zu] is %La, not %La\n", number, arrays[a].name, at, (long double)got, (long double)want);
          return 1;
        }
      }
  }
  for (int a = 0; a < ARRAYS; a++)
    call_on_read_only(a, 5, start);
  puts("equal");
  return 0;
}
