/* Ends the program unless a call of CUDA or cuBLAS succeeds. */
#include <stdio.h>
#include <stdlib.h>

#define MUST(call)                                                     \
  do {                                                                 \
    const int must_status = (call);                                    \
    if (must_status) {                                                 \
      fprintf(stderr, "error: %s returned %d\n", #call, must_status); \
      exit(1);                                                         \
    }                                                                  \
  } while (0)
