/* The survey's probes for the original loops, which run once and need no CUDA. */
#include "probes.h"
#include "repeat.h"

_Atomic long survey_parallel_regions;
void survey_on_every_thread(void (*work)(void *), void *argument) { work(argument); }
void survey_print_counters(FILE *file) { (void)file; }
void survey_start_counters(void) {}
void survey_stop_counters(void) {}

int bench_again(void) {
  static int calls;
  return !calls++;
}
