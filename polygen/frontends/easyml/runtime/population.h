#include "generated.h"

extern int fegetexcept(void);

struct PREFIX_population {
  long count, blocks;
  void *memory; /* For COPIES of the state. Lagging cells are packed into the second. */
  double (*state)[FIELDS][LANES]; /* The last block is filled up with copies of the last cell. */
  double parameters[PARAMETERS + 1], is_given[PARAMETERS + 1];
  char is_set[FIELDS]; /* Whether a field was set cell by cell, and so no longer follows a default. */
  double clamped, t, dt; /* After the last step. */
#if IS_KEPT
  struct polygen_kept kept; /* The state. */
#endif
  /* For adaptive sub-steps: */
  double relative, absolute; /* The tolerances. */
  double clock; /* The steps since the initial values. */
  long *lagging; /* The cells that have not reached the goal. */
  double *tables; /* Null if the model has none. */
  double limits[TABLES + 1][2], dt_of_tables;
  int has_tables;
};

static long index_of(const char *const *names, const char *name) {
  for (long k = 0; names[k]; k++)
    if (strcmp(names[k], name) == 0)
      return k;
  return -1;
}

#if IS_KEPT
/* Copies some fields of all cells to the device or back, if it keeps the state. */
static void copy_fields(const PREFIX_population *cells, int is_back, long first, long count) {
  const long width = sizeof cells->state[0][0];
  if (cells->kept.device)
    cells->kept.copy(&cells->kept, is_back, first * width, count * width, FIELDS * width, cells->blocks);
}

static void leave_device(PREFIX_population *cells) {
  if (cells->kept.device)
    cells->kept.leave(&cells->kept, 0);
}
#else
/* The state never leaves the host. */
#define copy_fields(cells, is_back, first, count) ((void)0)
#define leave_device(cells) ((void)0)
#endif
