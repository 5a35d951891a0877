/* Stands in front of the official suite's header, and sends its timing and its dumps to the harness. */
#include <stdio.h>

#include "harness.h"
#include "official.h" /* the suite's utilities/polybench.h */

#undef polybench_start_instruments
#undef polybench_stop_instruments
#define polybench_start_instruments survey_start();
#define polybench_stop_instruments survey_stop();

/* The suite prints two decimals, which hides errors, so the values are taken as they are passed. */
void survey_dump_end(const char *name);
int survey_fprintf(FILE *file, const char *format, ...);

#undef POLYBENCH_DUMP_TARGET
#undef POLYBENCH_DUMP_END
#undef fprintf
#define POLYBENCH_DUMP_TARGET NULL
#define POLYBENCH_DUMP_END(name) survey_dump_end(name)
#define fprintf survey_fprintf
