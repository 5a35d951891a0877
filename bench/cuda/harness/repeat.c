/* The survey's probes for a program that uses the device: repeats its kernel, and writes the medians.
 *
 *     BENCH_RUNS      timed runs after the warm-up; with 0, the kernel runs once
 *     BENCH_LIMIT     seconds until the program is stopped
 *     BENCH_FIGURES   where to write the columns of results.csv from `runs` to `bytes_to_host`
 */
#include "repeat.h"

#include <stdlib.h>
#include <unistd.h>

#include "probes.h"
#include "tally.h"

enum { MAX_RUNS = 100 };
enum { KERNEL, TO_DEVICE, TO_HOST, WHOLE, PARTS };

/* No run starts after this much time in the earlier ones. */
static const double ENOUGH_SECONDS = 2;

static double seconds[PARTS][1 + MAX_RUNS], started, spent;
static int done;
static struct bench_tally last;

_Atomic long survey_parallel_regions;
void survey_on_every_thread(void (*work)(void *), void *argument) { work(argument); }
void survey_print_counters(FILE *file) { (void)file; }

void survey_start_counters(void) {
  bench_take_tally();
  started = bench_now();
}

void survey_stop_counters(void) {
  last = bench_take_tally();
  spent += seconds[WHOLE][done] = bench_now() - started;
  seconds[KERNEL][done] = last.kernel_seconds;
  seconds[TO_DEVICE][done] = last.to_device_seconds;
  seconds[TO_HOST][done] = last.to_host_seconds;
  done++;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The warm-up counts only if it is all there is. */
static void write_figures(FILE *file) {
  const int first = done > 1, count = done - first;
  fprintf(file, "%d,%ld,", done - 1, last.launches);
  for (int part = 0; part < PARTS; part++) {
    double *const times = seconds[part] + first;
    qsort(times, count, sizeof *times, ascending);
    fprintf(file, "%.9f,", (times[(count - 1) / 2] + times[count / 2]) / 2);
  }
  fprintf(file, "%.9f,%.9f,%ld,%ld\n", seconds[KERNEL][first], seconds[KERNEL][done - 1], last.bytes_to_device,
          last.bytes_to_host);
}

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

int bench_again(void) {
  if (!done) {
    alarm(setting("BENCH_LIMIT"));
    return 1;
  }
  /* A warm-up may be slow only because it loads code, so it takes much more to make it the only run. */
  const int has_time = done == 1 ? spent < 2 * ENOUGH_SECONDS : spent - seconds[WHOLE][0] < ENOUGH_SECONDS;
  if (has_time && last.launches && done <= setting("BENCH_RUNS") && done <= MAX_RUNS)
    return 1;
  alarm(0);
  const char *const path = getenv("BENCH_FIGURES");
  FILE *const file = path ? fopen(path, "w") : stdout;
  if (file)
    write_figures(file);
  if (!file || fflush(file)) {
    perror("error: writing the figures");
    exit(1);
  }
  return 0;
}
