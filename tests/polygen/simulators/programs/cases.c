/* Usage: cases NAME BROKEN [LAUNCHES]. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <athread.h>

#include "cases.h"

extern void SLAVE_FUN(dispatch)(void *);

double global[16];

int main(int argc, char **argv) {
  double stack[16] = {0};
  struct job job = {.broken = atoi(argv[2]), .stack = stack};
  strncpy(job.name, argv[1], sizeof job.name - 1);
  job.in = aligned_alloc(128, COUNT * sizeof(double));
  job.out = aligned_alloc(128, COUNT * sizeof(double));
  job.mapped = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < COUNT; i++) job.in[i] = i, job.out[i] = 0;
  double *volatile doomed = malloc(128);
  job.freed = doomed;
  free(doomed);

  for (; job.launch < (argc > 3 ? atoi(argv[3]) : 1); job.launch++) {
    athread_init();
    athread_spawn(dispatch, &job);
    athread_join();
  }
  free(job.in);
  free(job.out);
  return 0;
}
