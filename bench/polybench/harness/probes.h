/* What the harness observes while a kernel runs. */
#ifndef SURVEY_PROBES_H
#define SURVEY_PROBES_H

#include <stdio.h>

extern _Atomic long survey_parallel_regions;

/* On all threads if the program has an OpenMP runtime, else on this one. */
void survey_on_every_thread(void (*work)(void *), void *argument);

void survey_start_counters(void);
void survey_stop_counters(void);

/* The members of a JSON object, for the events that this machine counts. */
void survey_print_counters(FILE *file);

#endif
