/* Blurs an 8-bit image along its rows and then along its columns. Pixels beyond an edge repeat the edge. */
#include <math.h>

#include "harness.h"

#define WIDTH BY_SIZE(37, 161, 640, 3840, 7680)
#define HEIGHT BY_SIZE(23, 119, 480, 2160, 4320)
#define RADIUS BY_SIZE(3, 4, 5, 9, 12)

static inline int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

static void kernel(const unsigned char *image, float *across, float *blurred, int width, int height,
                   const float *weights, int radius) {
#pragma scop
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      float sum = 0.0f;
      for (int k = -radius; k <= radius; k++)
        sum += weights[k + radius] * image[y * width + clamp(x + k, 0, width - 1)];
      across[y * width + x] = sum;
    }
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      float sum = 0.0f;
      for (int k = -radius; k <= radius; k++)
        sum += weights[k + radius] * across[clamp(y + k, 0, height - 1) * width + x];
      blurred[y * width + x] = sum;
    }
#pragma endscop
}

int main(void) {
  unsigned char *image = survey_array(WIDTH * HEIGHT, 1);
  float *weights = survey_array(2 * RADIUS + 1, sizeof(float));
  float *across = survey_array(WIDTH * HEIGHT, sizeof(float));
  float *blurred = survey_array(WIDTH * HEIGHT, sizeof(float));
  if (survey_needs_inputs()) {
    for (int i = 0; i < WIDTH * HEIGHT; i++)
      image[i] = (unsigned char)survey_random(0, 256);
    double sigma = RADIUS / 2.0, total = 0;
    for (int k = -RADIUS; k <= RADIUS; k++)
      total += weights[k + RADIUS] = exp(-k * k / (2 * sigma * sigma));
    for (int k = 0; k <= 2 * RADIUS; k++)
      weights[k] /= total;
  }
  survey_start();
  kernel(image, across, blurred, WIDTH, HEIGHT, weights, RADIUS);
  survey_stop();
  survey_output("blurred", blurred, SURVEY_FLOAT, WIDTH * HEIGHT);
  return 0;
}
