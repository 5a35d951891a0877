/* The inputs, the clock and the results of a surveyed program. Its files are named by the environment:
 *
 *     SURVEY_LOAD      inputs that replace the program's own
 *     SURVEY_SAVE      where to save the inputs
 *     SURVEY_RESULTS   where to write the results: records of "TYPE COUNT NAME\n" and the raw values
 *     SURVEY_FIGURES   where to write the measurements, as JSON
 *
 * SURVEY_EVICT is the number of bytes to read before the clock starts, to empty the caches.
 */
#define _GNU_SOURCE
#include "harness.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "probes.h"

enum { MAX_ARRAYS = 64, PAGE = 4096, CACHE_LINE = 64 };

static struct {
  void *start;
  size_t bytes;
} arrays[MAX_ARRAYS];
static int array_count, arrays_are_complete;
static double started;

static void require(int holds, const char *what) {
  if (!holds) {
    perror(what);
    exit(1);
  }
}

static FILE *open_named(const char *variable, const char *mode) {
  const char *path = getenv(variable);
  FILE *file = path ? fopen(path, mode) : NULL;
  require(file || !path, path);
  return file;
}

static size_t bytes_of(enum survey_type type) {
  return type == SURVEY_DOUBLE ? sizeof(double) : type == SURVEY_FLOAT ? sizeof(float) : sizeof(int);
}

void *survey_array(size_t count, size_t element_bytes) {
  size_t bytes = count * element_bytes;
  void *start = aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE);
  require(start && array_count < MAX_ARRAYS, "allocating an array");
  if (!arrays_are_complete) { /* later ones are scratch space for making the inputs */
    arrays[array_count].start = start;
    arrays[array_count++].bytes = bytes;
  }
  return memset(start, 0, bytes);
}

int survey_needs_inputs(void) {
  arrays_are_complete = 1;
  return !getenv("SURVEY_LOAD");
}

double survey_random(double low, double high) {
  static unsigned short state[3] = {0x1f2e, 0x3d4c, 0x5b6a};
  return low + (high - low) * erand48(state);
}

void survey_fill(void *array, enum survey_type type, size_t count, double low, double high) {
  for (size_t i = 0; i < count; i++) {
    double value = survey_random(low, high);
    if (type == SURVEY_DOUBLE)
      ((double *)array)[i] = value;
    else if (type == SURVEY_FLOAT)
      ((float *)array)[i] = (float)value;
    else
      ((int *)array)[i] = (int)value;
  }
}

static void exchange_inputs(void) {
  FILE *loaded = open_named("SURVEY_LOAD", "rb"), *saved = open_named("SURVEY_SAVE", "wb");
  for (int i = 0; i < array_count; i++) {
    require(!loaded || fread(arrays[i].start, 1, arrays[i].bytes, loaded) == arrays[i].bytes, "loading the inputs");
    require(!saved || fwrite(arrays[i].start, 1, arrays[i].bytes, saved) == arrays[i].bytes, "saving the inputs");
  }
  require((!loaded || !fclose(loaded)) && (!saved || !fclose(saved)), "closing the inputs");
}

static size_t evicted_bytes;

static void read_through(void *buffer) {
  for (size_t i = 0; i < evicted_bytes; i += CACHE_LINE)
    (void)((volatile char *)buffer)[i];
}

/* Every thread reads, which also starts the threads before the clock does. The buffer is written
 * first, because untouched memory is one page of zeros and would evict nothing. It is never freed,
 * so that the threads do not fall asleep while it is. */
static void evict_caches(void) {
  const char *setting = getenv("SURVEY_EVICT");
  evicted_bytes = setting ? strtoull(setting, NULL, 10) : 0;
  void *buffer = malloc(evicted_bytes + 1);
  require(buffer != NULL, "allocating the buffer that empties the caches");
  survey_on_every_thread(read_through, memset(buffer, 1, evicted_bytes));
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void survey_start(void) {
  exchange_inputs();
  evict_caches();
  survey_parallel_regions = 0;
  survey_start_counters();
  started = now();
}

void survey_stop(void) {
  double seconds = now() - started;
  survey_stop_counters();
  FILE *file = open_named("SURVEY_FIGURES", "w");
  if (!file) {
    printf("%.9f\n", seconds);
    return;
  }
  size_t bytes = 0;
  for (int i = 0; i < array_count; i++)
    bytes += arrays[i].bytes;
  fprintf(file, "{\"seconds\": %.9f, \"array_bytes\": %zu, \"parallel_regions\": %ld, \"counters\": {", seconds, bytes,
          survey_parallel_regions);
  survey_print_counters(file);
  fprintf(file, "}}\n");
  require(!fclose(file), "writing the measurements");
}

void survey_output(const char *name, const void *array, enum survey_type type, size_t count) {
  static FILE *file;
  if (!file && !(file = open_named("SURVEY_RESULTS", "wb")))
    return;
  fprintf(file, "%c %zu %s\n", type, count, name);
  require(fwrite(array, bytes_of(type), count, file) == count && !fflush(file), "writing the results");
}
