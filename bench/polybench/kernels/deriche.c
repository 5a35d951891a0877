/* Deriche's smoothing filter: along each axis, the convolution with gain (1 + alpha |d|) exp(-alpha |d|) at distance
 * d, with zeros outside the image. It is the sum of a causal and an anticausal recursion of second order, in which
 * in1, in2, out1 and out2 are the inputs and the outputs of one and two steps before.
 */
#include <math.h>

#include "harness.h"

#define W BY_SIZE(37, 191, 720, 4096, 7680)
#define H BY_SIZE(29, 127, 480, 2160, 4320)

static void kernel(int w, int h, float alpha, float image[restrict w][h], float smooth[restrict w][h],
                   float halfway[restrict w][h], float causal[restrict w][h]) {
  int x, y;
  float in1, in2, out1, out2, anticausal;
  float decay = expf(-alpha);
  float gain = (1 - decay) * (1 - decay) / (1 + 2 * alpha * decay - decay * decay);
  float here = gain, behind = gain * (alpha - 1) * decay;
  float ahead1 = gain * (alpha + 1) * decay, ahead2 = -gain * decay * decay;
  float feed1 = 2 * decay, feed2 = -decay * decay;
#pragma scop
  for (x = 0; x < w; x++) {
    in1 = 0;
    out1 = 0;
    out2 = 0;
    for (y = 0; y < h; y++) {
      causal[x][y] = here * image[x][y] + behind * in1 + feed1 * out1 + feed2 * out2;
      in1 = image[x][y];
      out2 = out1;
      out1 = causal[x][y];
    }
    in1 = 0;
    in2 = 0;
    out1 = 0;
    out2 = 0;
    for (y = h - 1; y >= 0; y--) {
      anticausal = ahead1 * in1 + ahead2 * in2 + feed1 * out1 + feed2 * out2;
      in2 = in1;
      in1 = image[x][y];
      out2 = out1;
      out1 = anticausal;
      halfway[x][y] = causal[x][y] + anticausal;
    }
  }
  for (y = 0; y < h; y++) {
    in1 = 0;
    out1 = 0;
    out2 = 0;
    for (x = 0; x < w; x++) {
      causal[x][y] = here * halfway[x][y] + behind * in1 + feed1 * out1 + feed2 * out2;
      in1 = halfway[x][y];
      out2 = out1;
      out1 = causal[x][y];
    }
    in1 = 0;
    in2 = 0;
    out1 = 0;
    out2 = 0;
    for (x = w - 1; x >= 0; x--) {
      anticausal = ahead1 * in1 + ahead2 * in2 + feed1 * out1 + feed2 * out2;
      in2 = in1;
      in1 = halfway[x][y];
      out2 = out1;
      out1 = anticausal;
      smooth[x][y] = causal[x][y] + anticausal;
    }
  }
#pragma endscop
}

int main(void) {
  float(*image)[H] = survey_array(W * H, sizeof(float));
  float(*smooth)[H] = survey_array(W * H, sizeof(float));
  float(*halfway)[H] = survey_array(W * H, sizeof(float));
  float(*causal)[H] = survey_array(W * H, sizeof(float));
  if (survey_needs_inputs())
    survey_fill(image, SURVEY_FLOAT, W * H, -1, 1);
  survey_start();
  kernel(W, H, 0.7f, image, smooth, halfway, causal);
  survey_stop();
  survey_output("smooth", smooth, SURVEY_FLOAT, W * H);
  survey_output("halfway", halfway, SURVEY_FLOAT, W * H);
  return 0;
}
