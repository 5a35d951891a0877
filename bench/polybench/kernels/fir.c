/* A causal filter: y[i] is the sum over k of h[k] x[i - k], and the signal is zero before its start */
#include "harness.h"

#define N BY_SIZE(101, 2003, 100000, 4000000, 16000000)
#define TAPS BY_SIZE(13, 31, 101, 255, 511)

static void kernel(const float *x, float *y, size_t n, const float *h, size_t taps) {
#pragma scop
  for (size_t i = 0; i < n; i++) {
    float acc = 0.0f;
    for (size_t k = 0; k < taps && k <= i; k++)
      acc += h[k] * x[i - k];
    y[i] = acc;
  }
#pragma endscop
}

int main(void) {
  float *x = survey_array(N, sizeof(float));
  float *h = survey_array(TAPS, sizeof(float));
  float *y = survey_array(N, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(x, SURVEY_FLOAT, N, -1, 1);
    survey_fill(h, SURVEY_FLOAT, TAPS, -1, 1);
  }
  survey_start();
  kernel(x, y, N, h, TAPS);
  survey_stop();
  survey_output("y", y, SURVEY_FLOAT, N);
  return 0;
}
