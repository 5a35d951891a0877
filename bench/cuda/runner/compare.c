/* compare FOUND EXPECTED: prints the largest finite error, and what is wrong if the results disagree.
 *
 * The files hold the records of the survey's harness, and the rule is the survey's: an error is relative to the
 * expected value, or to its array's mean magnitude if that is larger. The bundle defines the tolerances.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct record {
  char header[200], name[200], type;
  size_t count;
  void *values;
};

static double largest;

static void refuse(const char *why) {
  printf("%.2g %s\n", largest, why);
  exit(1);
}

static int read_record(FILE *file, struct record *record) {
  if (!fgets(record->header, sizeof record->header, file))
    return 0;
  if (sscanf(record->header, "%c %zu %199s", &record->type, &record->count, record->name) != 3)
    refuse("the results are not readable");
  const size_t size = record->type == 'd' ? sizeof(double) : record->type == 'f' ? sizeof(float) : sizeof(int);
  record->values = realloc(record->values, record->count * size + 1);
  if (!record->values || fread(record->values, size, record->count, file) != record->count)
    refuse("the results are not readable");
  return 1;
}

static double element(const struct record *record, size_t at) {
  if (record->type == 'i')
    return ((int *)record->values)[at];
  return record->type == 'd' ? ((double *)record->values)[at] : ((float *)record->values)[at];
}

static double mean_magnitude(const struct record *record) {
  double sum = 0, count = 0;
  for (size_t at = 0; at < record->count; at++)
    if (isfinite(element(record, at)))
      sum += fabs(element(record, at)), count++;
  return count ? sum / count : 0;
}

static void compare(const struct record *found, const struct record *expected) {
  const double tolerance = expected->type == 'd' ? DOUBLE_TOLERANCE : expected->type == 'f' ? FLOAT_TOLERANCE : 0;
  const double mean = mean_magnitude(expected);
  size_t bad = 0, first = 0;
  for (size_t at = 0; at < expected->count; at++) {
    const double is = element(found, at), wanted = element(expected, at);
    if (is == wanted || (isnan(is) && isnan(wanted)))
      continue;
    const double error = fabs(is - wanted) / fmax(fabs(wanted), mean);
    if (isfinite(error))
      largest = fmax(largest, error);
    if (!(error <= tolerance) && !bad++)
      first = at;
  }
  if (bad) {
    char why[400];
    snprintf(why, sizeof why, "%zu of %zu elements of %s differ; element %zu is %.12g and should be %.12g", bad,
             expected->count, expected->name, first, element(found, first), element(expected, first));
    refuse(why);
  }
}

int main(int count, char **words) {
  FILE *const files[] = {count == 3 ? fopen(words[1], "rb") : NULL, count == 3 ? fopen(words[2], "rb") : NULL};
  static struct record found, expected;
  if (!files[0] || !files[1] || !read_record(files[1], &expected))
    refuse("there are no results");
  do {
    if (!read_record(files[0], &found) || strcmp(found.header, expected.header))
      refuse("the program wrote other arrays than the original");
    compare(&found, &expected);
  } while (read_record(files[1], &expected));
  if (read_record(files[0], &found))
    refuse("the program wrote other arrays than the original");
  printf("%.2g\n", largest);
  return 0;
}
