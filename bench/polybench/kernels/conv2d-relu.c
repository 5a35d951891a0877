/* out[b][o][y][x] = max(0, bias[o] + the sum over c, p and q of in[b][c][y + p][x + q] filter[o][c][p][q]) */
#include "harness.h"

#define NB BY_SIZE(2, 3, 4, 8, 16)
#define CI BY_SIZE(5, 13, 32, 64, 96)
#define CO BY_SIZE(7, 17, 32, 64, 128)
#define HO BY_SIZE(11, 19, 28, 56, 56)
#define WO BY_SIZE(13, 23, 28, 56, 56)
#define KH BY_SIZE(3, 3, 3, 3, 3)
#define KW BY_SIZE(2, 5, 3, 3, 3)

static void kernel(int nb, int ci, int co, int ho, int wo, int kh, int kw, float out[restrict nb][co][ho][wo],
                   float in[restrict nb][ci][ho + kh - 1][wo + kw - 1], float filter[restrict co][ci][kh][kw],
                   float bias[restrict co]) {
  int b, o, y, x, c, p, q;
  float sum;
#pragma scop
  for (b = 0; b < nb; b++)
    for (o = 0; o < co; o++)
      for (y = 0; y < ho; y++)
        for (x = 0; x < wo; x++) {
          sum = bias[o];
          for (c = 0; c < ci; c++)
            for (p = 0; p < kh; p++)
              for (q = 0; q < kw; q++)
                sum += in[b][c][y + p][x + q] * filter[o][c][p][q];
          out[b][o][y][x] = sum > 0 ? sum : 0;
        }
#pragma endscop
}

int main(void) {
  float(*out)[CO][HO][WO] = survey_array(NB * CO * HO * WO, sizeof(float));
  float(*in)[CI][HO + KH - 1][WO + KW - 1] = survey_array(NB * CI * (HO + KH - 1) * (WO + KW - 1), sizeof(float));
  float(*filter)[CI][KH][KW] = survey_array(CO * CI * KH * KW, sizeof(float));
  float *bias = survey_array(CO, sizeof(float));
  if (survey_needs_inputs()) {
    survey_fill(in, SURVEY_FLOAT, NB * CI * (HO + KH - 1) * (WO + KW - 1), -1, 1);
    survey_fill(filter, SURVEY_FLOAT, CO * CI * KH * KW, -1, 1);
    survey_fill(bias, SURVEY_FLOAT, CO, -1, 1);
  }
  survey_start();
  kernel(NB, CI, CO, HO, WO, KH, KW, out, in, filter, bias);
  survey_stop();
  survey_output("out", out, SURVEY_FLOAT, NB * CO * HO * WO);
  return 0;
}
