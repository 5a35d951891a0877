/* Local alignment of two DNA sequences: table[i][j] is the best score of an alignment that ends after
 * i letters of a and j letters of b. The result is the best score of all.
 */
#include "harness.h"

#define M BY_SIZE(29, 181, 1000, 6000, 10000)
#define N BY_SIZE(37, 223, 1200, 8000, 14000)

enum { MATCH = 3, MISMATCH = -3, GAP = 2 };

static inline int max(int a, int b) { return a > b ? a : b; }

static int kernel(const char *a, int m, const char *b, int n, int *table) {
  int cols = n + 1;
  int best = 0;
#pragma scop
  for (int j = 0; j <= n; j++)
    table[j] = 0;
  for (int i = 1; i <= m; i++) {
    table[i * cols] = 0;
    for (int j = 1; j <= n; j++) {
      int diagonal = table[(i - 1) * cols + j - 1] + (a[i - 1] == b[j - 1] ? MATCH : MISMATCH);
      int up = table[(i - 1) * cols + j] - GAP;
      int left = table[i * cols + j - 1] - GAP;
      int score = max(max(diagonal, 0), max(up, left));
      table[i * cols + j] = score;
      if (score > best)
        best = score;
    }
  }
#pragma endscop
  return best;
}

int main(void) {
  char *a = survey_array(M, 1);
  char *b = survey_array(N, 1);
  int *table = survey_array((M + 1) * (N + 1), sizeof(int));
  if (survey_needs_inputs()) {
    for (int i = 0; i < M; i++)
      a[i] = "ACGT"[(int)survey_random(0, 4)];
    for (int j = 0; j < N; j++)
      b[j] = "ACGT"[(int)survey_random(0, 4)];
    survey_fill(table, SURVEY_INT, (M + 1) * (N + 1), 0, 9);
  }
  survey_start();
  int best = kernel(a, M, b, N, table);
  survey_stop();
  survey_output("table", table, SURVEY_INT, (M + 1) * (N + 1));
  survey_output("best", &best, SURVEY_INT, 1);
  return 0;
}
