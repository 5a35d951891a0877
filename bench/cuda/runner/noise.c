/* noise HIGH: writes doubles in [0, HIGH) for as long as they are read. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
  const double high = count == 2 ? atof(words[1]) : 1;
  double value;
  srand48(1);
  do
    value = high * drand48();
  while (fwrite(&value, sizeof value, 1, stdout));
  return 0;
}
