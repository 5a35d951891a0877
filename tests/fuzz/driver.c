/* Calls `original` and `translated` on equal data, at awkward sizes and with and without overlap, and compares. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void call(kernel *function, size_t number, T *const *start)
{
  static T *table[SIDE];
  for (int a = 0; a < ARRAYS; a++)
    memcpy(arrays[a].data, start[a], arrays[a].count * sizeof(T));
  for (int row = 0; row < SIDE; row++)
    table[row] = rows[row * 5 % SIDE % calls[number].distinct_rows] + HALF;
  T *const p = lines + SIDE;
  function(calls[number].n, calls[number].m, calls[number].ld, p, p + calls[number].distance,
           flat + HALF * SIDE + 2 * SIDE, table + HALF, out);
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
    call(original, number, start);
    for (int a = 0; a < ARRAYS; a++)
      memcpy(expected[a], arrays[a].data, arrays[a].count * sizeof(T));
    call(translated, number, start);
    for (int a = 0; a < ARRAYS; a++)
      for (size_t at = 0; at < arrays[a].count; at++) {
        const T want = expected[a][at], got = arrays[a].data[at];
        if (want != got && (want == want || got == got)) {
          printf("call %zu: %s[%zu] is %La, not %La\n", number, arrays[a].name, at, (long double)got, (long double)want);
          return 1;
        }
      }
  }
  puts("equal");
  return 0;
}
