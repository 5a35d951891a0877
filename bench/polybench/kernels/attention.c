/* For each head, P = softmax(scale Q K^T) along the rows, and O = P V.
 * The largest score of a row is subtracted from it, so that the exponentials cannot overflow.
 */
#include <math.h>

#include "harness.h"

#define HEADS BY_SIZE(3, 3, 4, 12, 16)
#define SEQ BY_SIZE(19, 67, 256, 1024, 2048)
#define DIM BY_SIZE(11, 29, 64, 64, 128)

static void kernel(int heads, int seq, int dim, float O[restrict heads][seq][dim], float Q[restrict heads][seq][dim],
                   float K[restrict heads][seq][dim], float V[restrict heads][seq][dim],
                   float P[restrict heads][seq][seq]) {
  int h, i, j, d;
  float scale = 1 / sqrtf(dim), dot, largest, total;
#pragma scop
  for (h = 0; h < heads; h++)
    for (i = 0; i < seq; i++) {
      for (j = 0; j < seq; j++) {
        dot = 0;
        for (d = 0; d < dim; d++)
          dot += Q[h][i][d] * K[h][j][d];
        P[h][i][j] = dot * scale;
      }
      largest = P[h][i][0];
      for (j = 1; j < seq; j++)
        largest = P[h][i][j] > largest ? P[h][i][j] : largest;
      total = 0;
      for (j = 0; j < seq; j++) {
        P[h][i][j] = expf(P[h][i][j] - largest);
        total += P[h][i][j];
      }
      for (j = 0; j < seq; j++)
        P[h][i][j] /= total;
      for (d = 0; d < dim; d++) {
        O[h][i][d] = 0;
        for (j = 0; j < seq; j++)
          O[h][i][d] += P[h][i][j] * V[h][j][d];
      }
    }
#pragma endscop
}

int main(void) {
  float(*O)[SEQ][DIM] = survey_array(HEADS * SEQ * DIM, sizeof(float));
  float(*Q)[SEQ][DIM] = survey_array(HEADS * SEQ * DIM, sizeof(float));
  float(*K)[SEQ][DIM] = survey_array(HEADS * SEQ * DIM, sizeof(float));
  float(*V)[SEQ][DIM] = survey_array(HEADS * SEQ * DIM, sizeof(float));
  float(*P)[SEQ][SEQ] = survey_array(HEADS * SEQ * SEQ, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(Q, SURVEY_FLOAT, HEADS * SEQ * DIM, -2, 2);
    survey_fill(K, SURVEY_FLOAT, HEADS * SEQ * DIM, -2, 2);
    survey_fill(V, SURVEY_FLOAT, HEADS * SEQ * DIM, -1, 1);
  }
  survey_start();
  kernel(HEADS, SEQ, DIM, O, Q, K, V, P);
  survey_stop();
  survey_output("O", O, SURVEY_FLOAT, HEADS * SEQ * DIM);
  survey_output("P", P, SURVEY_FLOAT, HEADS * SEQ * SEQ);
  return 0;
}
