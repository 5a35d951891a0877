/* The functions that the official kernels need in place of the suite's utilities/polybench.c. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

void *polybench_alloc_data(unsigned long long count, int element_bytes) { return survey_array(count, element_bytes); }

static struct {
  FILE *stream;
  char *values;
  size_t bytes, count;
  enum survey_type type;
} dump;

#define APPEND(kind, value_type, passed_type)                \
  do {                                                       \
    value_type value = (value_type)va_arg(list, passed_type); \
    if (!dump.stream)                                        \
      dump.stream = open_memstream(&dump.values, &dump.bytes); \
    fwrite_unlocked(&value, sizeof value, 1, dump.stream);   \
    dump.type = kind;                                        \
    dump.count++;                                            \
  } while (0)

/* A null file is the dump, where the format tells the type of the one value, if there is one. */
int survey_fprintf(FILE *file, const char *format, ...) {
  int written = 0;
  va_list list;
  va_start(list, format);
  if (file)
    written = vfprintf(file, format, list);
  else if (format[0] == '%' && strstr(format, "lf"))
    APPEND(SURVEY_DOUBLE, double, double);
  else if (format[0] == '%' && strchr(format, 'f'))
    APPEND(SURVEY_FLOAT, float, double);
  else if (format[0] == '%' && strchr(format, 'd'))
    APPEND(SURVEY_INT, int, int);
  va_end(list);
  return written;
}

void survey_dump_end(const char *name) {
  if (!dump.stream)
    return;
  fclose(dump.stream);
  survey_output(name, dump.values, dump.type, dump.count);
  free(dump.values);
  memset(&dump, 0, sizeof dump);
}
