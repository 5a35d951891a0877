/* D[i][j] = the length of the shortest path from i to j, in place of the length of the edge */
#include "harness.h"

#define N BY_SIZE(37, 181, 500, 2800, 5600)

#define SHORTER(a, b) ((a) < (b) ? (a) : (b))

/* Few edges leave a vertex, so that paths have several hops. */
enum { MEAN_DEGREE = 5, NO_EDGE = 1000000 };

static void kernel(int n, int D[restrict n][n]) {
  int via, from, to;
#pragma scop
  for (via = 0; via < n; via++)
    for (from = 0; from < n; from++)
      for (to = 0; to < n; to++)
        D[from][to] = SHORTER(D[from][to], D[from][via] + D[via][to]);
#pragma endscop
}

int main(void) {
  int(*D)[N] = survey_array(N * N, sizeof(int));
  if (survey_needs_inputs()) {
    for (int i = 0; i < N; i++) {
      for (int j = 0; j < N; j++)
        D[i][j] = survey_random(0, N) < MEAN_DEGREE ? (int)survey_random(1, 1000) : NO_EDGE;
      D[i][i] = 0;
    }
  }
  survey_start();
  kernel(N, D);
  survey_stop();
  survey_output("D", D, SURVEY_INT, N * N);
  return 0;
}
