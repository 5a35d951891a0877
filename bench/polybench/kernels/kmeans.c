/* The assignment step of k-means: each point's nearest centroid, the first if several are, and its squared distance.
 * The coordinates are small whole numbers, so a distance is exact in any order and rounding cannot change a label.
 */
#include <float.h>
#include <math.h>

#include "harness.h"

#define POINTS BY_SIZE(97, 1003, 20000, 200000, 1000000)
#define CLUSTERS BY_SIZE(11, 19, 50, 100, 200)
#define DIM BY_SIZE(5, 13, 24, 50, 64)

struct problem {
  int points, clusters, dim;
};

static void kernel(const struct problem *p, const float *data, const float *centroids, int *label, float *distance) {
#pragma scop
  for (int i = 0; i < p->points; i++) {
    float best = FLT_MAX;
    int nearest = 0;
    for (int c = 0; c < p->clusters; c++) {
      float sum = 0;
      for (int d = 0; d < p->dim; d++) {
        float diff = data[i * p->dim + d] - centroids[c * p->dim + d];
        sum += diff * diff;
      }
      if (sum < best) {
        best = sum;
        nearest = c;
      }
    }
    label[i] = nearest;
    distance[i] = best;
  }
#pragma endscop
}

int main(void) {
  struct problem problem = {POINTS, CLUSTERS, DIM};
  float *data = survey_array(POINTS * DIM, sizeof(float));
  float *centroids = survey_array(CLUSTERS * DIM, sizeof(float));
  int *label = survey_array(POINTS, sizeof(int));
  float *distance = survey_array(POINTS, sizeof(float));
  if (survey_needs_inputs()) {
    for (int i = 0; i < POINTS * DIM; i++)
      data[i] = floor(survey_random(0, 8));
    for (int i = 0; i < CLUSTERS * DIM; i++)
      centroids[i] = floor(survey_random(0, 8));
  }
  survey_start();
  kernel(&problem, data, centroids, label, distance);
  survey_stop();
  survey_output("distance", distance, SURVEY_FLOAT, POINTS);
  survey_output("label", label, SURVEY_INT, POINTS);
  return 0;
}
