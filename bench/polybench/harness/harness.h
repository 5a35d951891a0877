/* What a surveyed program calls, in this order:
 *
 *     survey_array, for each array
 *     if (survey_needs_inputs()) fill them
 *     survey_start, the kernel, survey_stop
 *     survey_output, for each result
 */
#ifndef SURVEY_HARNESS_H
#define SURVEY_HARNESS_H

#include <stddef.h>

/* One of five values, by the dataset. */
#if defined(MINI_DATASET)
#define BY_SIZE(mini, small, medium, large, extralarge) mini
#elif defined(SMALL_DATASET)
#define BY_SIZE(mini, small, medium, large, extralarge) small
#elif defined(MEDIUM_DATASET)
#define BY_SIZE(mini, small, medium, large, extralarge) medium
#elif defined(EXTRALARGE_DATASET)
#define BY_SIZE(mini, small, medium, large, extralarge) extralarge
#else
#define BY_SIZE(mini, small, medium, large, extralarge) large
#endif

enum survey_type { SURVEY_INT = 'i', SURVEY_FLOAT = 'f', SURVEY_DOUBLE = 'd' };

/* Zeroed and aligned to a page. */
void *survey_array(size_t count, size_t element_bytes);

/* False if survey_start will load the arrays that an earlier run saved. */
int survey_needs_inputs(void);

/* The next number in [low, high) of a sequence that is the same on every machine. */
double survey_random(double low, double high);

/* Fills an array from that sequence. */
void survey_fill(void *array, enum survey_type type, size_t count, double low, double high);

void survey_start(void);
void survey_stop(void);

/* Adds an array to the results, under a name of its own. */
void survey_output(const char *name, const void *array, enum survey_type type, size_t count);

#endif
