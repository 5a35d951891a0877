/* A CPE file defines its kernels with CASE, and cases.c runs the one named on its command line. */
#include <stddef.h>

enum { COUNT = 64 * 512 };

struct job {
  char name[60];
  int broken;
  int launch;     /* counts from 0 */
  double *in;     /* COUNT values on the heap: 0, 1, 2, ... */
  double *out;    /* COUNT zeros on the heap */
  double *freed;  /* a heap block that is no longer live */
  double *stack;  /* 16 values on the MPE's stack */
  double *mapped; /* one page of 4096 bytes that may only be read */
};

extern double global[16];

#ifdef __sw_slave__
#include <simd.h>
#include <slave.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kernel {
  const char *name;
  void (*body)(int broken);
};

#define CASE(name)                                                                                           \
  static void name(int broken);                                                                              \
  static const struct kernel name##_entry __attribute__((used, section("kernels"), aligned(16))) = {#name, name}; \
  static void name(int broken)

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: CPE %d: %s\n", __FILE__, __LINE__, _PEN, #condition), _Exit(1)))

extern const struct kernel __start_kernels[], __stop_kernels[];

static __thread_local struct job job;
static __thread_local const void *job_address;
static __thread_local double a[16] __attribute__((aligned(64))), b[16] __attribute__((aligned(64)));
static __thread_local volatile int l, r;
static __thread_local volatile double sink;

/* This CPE's own part of each array */
#define IN (job.in + 512 * _PEN)
#define OUT (job.out + 512 * _PEN)

/* The linker leaves the table writable, so reading it would count as a direct access. */
static __attribute__((noinline, no_sanitize("thread", "kernel-address"))) struct kernel find_kernel(void) {
  const struct kernel *kernel = __start_kernels;
  while (kernel < __stop_kernels && strcmp(kernel->name, job.name)) kernel++;
  EXPECT(kernel < __stop_kernels);
  return *kernel;
}

void dispatch(void *argument) {
  job_address = argument;
  r = 0;
  athread_get(PE_MODE, argument, &job, sizeof job, &r, 0, 0, 0);
  while (r < 1) continue;
  for (int i = 0; i < 16; i++) a[i] = 100 * _PEN + i, b[i] = -1;
  l = r = sink = 0;
  find_kernel().body(job.broken);
}
#endif
