#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_BROKEN_RULE = 70 };

void *__real_calloc(size_t, size_t);
void *__real_realloc(void *, size_t);
void __real_free(void *);

static void *checked(void *block) {
  if (!block) stop("simulator: error: out of memory");
  return block;
}

void *allocate(size_t bytes) { return checked(__real_calloc(1, bytes)); }
void *reallocate(void *block, size_t bytes) { return checked(__real_realloc(block, bytes)); }
void release(void *block) { __real_free(block); }

const char *text(const char *format, ...) {
  char *result;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&result, format, arguments);
  va_end(arguments);
  return length < 0 ? format : result;
}

void stop(const char *report) {
  fflush(stdout);
  fprintf(stderr, "%s\n", report);
  fflush(stderr);
  _Exit(EXIT_BROKEN_RULE);
}
