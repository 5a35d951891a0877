/* What a stencil's sweeps would cost if they only copied their POINTS, within the device. It checks itself. */
#include <cuda_runtime.h>
#include <string.h>

#include "harness.h"
#include "must.h"

static void copy(const double *first, double *last, size_t bytes) {
  void *a, *b;
  MUST(cudaMalloc(&a, bytes));
  MUST(cudaMalloc(&b, bytes));
  MUST(cudaMemcpy(a, first, bytes, cudaMemcpyHostToDevice));
  for (int step = 0; step < STEPS; step++) {
    MUST(cudaMemcpy(b, a, bytes, cudaMemcpyDeviceToDevice));
    MUST(cudaMemcpy(a, b, bytes, cudaMemcpyDeviceToDevice));
  }
  MUST(cudaMemcpy(last, b, bytes, cudaMemcpyDeviceToHost));
  MUST(cudaFree(a));
  MUST(cudaFree(b));
}

int main(void) {
  const size_t bytes = POINTS * sizeof(double);
  double *const first = malloc(bytes), *const last = malloc(bytes);
  MUST(!first || !last);
  survey_fill(first, SURVEY_DOUBLE, POINTS, 0.5, 1.5);
  survey_start();
  copy(first, last, bytes);
  survey_stop();
  MUST(memcmp(first, last, bytes));
  return 0;
}
