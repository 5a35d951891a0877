/* A .cu file defines host functions with CASE, and cuda_cases.c runs the one named on its command line. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif
void add_case(const char *name, void (*body)(long));
/* Loads from plain C, which is not instrumented. */
int load_in_c(const int *pointer);
#ifdef __cplusplus
}

#define CASE(name)                                                                 \
  static void name(long n);                                                        \
  __attribute__((constructor)) static void add_##name() { add_case(#name, name); } \
  static void name(long n)

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == cudaSuccess)

template <class T> T *zeros(size_t count) {
  T *pointer;
  OK(cudaMalloc(&pointer, count * sizeof(T)));
  OK(cudaMemset(pointer, 0, count * sizeof(T)));
  return pointer;
}

template <class T> T fetch(const T *pointer) {
  T value;
  OK(cudaGetLastError());
  OK(cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}
#endif
