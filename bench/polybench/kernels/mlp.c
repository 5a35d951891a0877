/* A two-layer perceptron on a batch: hidden = tanh(W1 x + b1) and y = sigmoid(W2 hidden + b2) for each sample x */
#include <math.h>

#include "harness.h"

#define BATCH BY_SIZE(13, 67, 500, 4000, 10000)
#define INPUTS BY_SIZE(19, 53, 200, 784, 1500)
#define HIDDEN BY_SIZE(23, 41, 128, 500, 1000)
#define OUTPUTS BY_SIZE(7, 10, 30, 100, 200)

struct network {
  int inputs, hidden, outputs;
  float *w1, *b1, *w2, *b2;
};

static inline float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

static void kernel(const struct network *net, int batch, const float *x, float *hidden, float *y) {
#pragma scop
  for (int s = 0; s < batch; s++) {
    for (int j = 0; j < net->hidden; j++) {
      float sum = net->b1[j];
      for (int k = 0; k < net->inputs; k++)
        sum += net->w1[j * net->inputs + k] * x[s * net->inputs + k];
      hidden[s * net->hidden + j] = tanhf(sum);
    }
    for (int j = 0; j < net->outputs; j++) {
      float sum = net->b2[j];
      for (int k = 0; k < net->hidden; k++)
        sum += net->w2[j * net->hidden + k] * hidden[s * net->hidden + k];
      y[s * net->outputs + j] = sigmoid(sum);
    }
  }
#pragma endscop
}

int main(void) {
  struct network net = {.inputs = INPUTS, .hidden = HIDDEN, .outputs = OUTPUTS};
  net.w1 = survey_array(HIDDEN * INPUTS, sizeof(float));
  net.b1 = survey_array(HIDDEN, sizeof(float));
  net.w2 = survey_array(OUTPUTS * HIDDEN, sizeof(float));
  net.b2 = survey_array(OUTPUTS, sizeof(float));
  float *x = survey_array(BATCH * INPUTS, sizeof(float));
  float *hidden = survey_array(BATCH * HIDDEN, sizeof(float));
  float *y = survey_array(BATCH * OUTPUTS, sizeof(float));
  if (survey_needs_inputs()) { /* larger weights would saturate the activations, which hides errors */
    survey_fill(net.w1, SURVEY_FLOAT, HIDDEN * INPUTS, -2 / sqrt(INPUTS), 2 / sqrt(INPUTS));
    survey_fill(net.b1, SURVEY_FLOAT, HIDDEN, -0.5, 0.5);
    survey_fill(net.w2, SURVEY_FLOAT, OUTPUTS * HIDDEN, -3 / sqrt(HIDDEN), 3 / sqrt(HIDDEN));
    survey_fill(net.b2, SURVEY_FLOAT, OUTPUTS, -0.5, 0.5);
    survey_fill(x, SURVEY_FLOAT, BATCH * INPUTS, -1, 1);
  }
  survey_start();
  kernel(&net, BATCH, x, hidden, y);
  survey_stop();
  survey_output("y", y, SURVEY_FLOAT, BATCH * OUTPUTS);
  survey_output("hidden", hidden, SURVEY_FLOAT, BATCH * HIDDEN);
  return 0;
}
