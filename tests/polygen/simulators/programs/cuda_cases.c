/* Usage: program CASE [N] */
#include "cuda_cases.h"

#include <string.h>

static struct {
  const char *name;
  void (*body)(long);
} cases[100];
static int count;

void add_case(const char *name, void (*body)(long)) { cases[count].name = name, cases[count++].body = body; }

int load_in_c(const int *pointer) { return *pointer; }

int main(int argc, char **argv) {
  for (int i = 0; i < count && argc > 1; i++)
    if (!strcmp(cases[i].name, argv[1])) return cases[i].body(argc > 2 ? atol(argv[2]) : 0), 0;
  return 2;
}
