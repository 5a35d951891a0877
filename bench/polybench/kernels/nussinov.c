/* Nussinov's RNA folding: pairs[i][j], for i <= j, is the most base pairs that bases i to j can form without
 * crossing. The bases are 0 to 3, and two can pair if they add up to 3 and are not neighbours.
 */
#include "harness.h"

#define N BY_SIZE(37, 181, 500, 2500, 5500)

#define LARGER(a, b) ((a) > (b) ? (a) : (b))

static void kernel(int n, int base[restrict n], int pairs[restrict n][n]) {
  int first, last, cut;
#pragma scop
  for (first = n - 1; first >= 0; first--) {
    pairs[first][first] = 0;
    for (last = first + 1; last < n; last++) {
      pairs[first][last] = 0;
      if (last >= first + 2)
        pairs[first][last] = pairs[first + 1][last - 1] + (base[first] + base[last] == 3 ? 1 : 0);
      for (cut = first; cut < last; cut++)
        pairs[first][last] = LARGER(pairs[first][last], pairs[first][cut] + pairs[cut + 1][last]);
    }
  }
#pragma endscop
}

int main(void) {
  int *base = survey_array(N, sizeof(int));
  int(*pairs)[N] = survey_array(N * N, sizeof(int));
  if (survey_needs_inputs()) {
    survey_fill(base, SURVEY_INT, N, 0, 4);
    survey_fill(pairs, SURVEY_INT, N * N, 0, 9);
  }
  survey_start();
  kernel(N, base, pairs);
  survey_stop();
  survey_output("pairs", pairs, SURVEY_INT, N * N);
  return 0;
}
