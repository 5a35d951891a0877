#include "arithmetic.h"

/* Lists the cells that have not reached the goal. Returns their number, and sets the mean of the steps that they lack. */
static long find_lagging(PREFIX_population *cells, double goal, long *lacking) {
  long count = 0;
  double sum = 0;
  copy_fields(cells, 1, STEPS, 2);
  for (long k = 0; k < cells->count; k++) {
    const double steps = cells->state[k / LANES][STEPS][k % LANES];
    if (steps < goal)
      cells->lagging[count++] = k, sum += goal - steps;
  }
  *lacking = count ? (long)(sum / count) : 0;
  return count;
}

/* Takes every cell to the goal. Most need one attempt for each step. */
static void reach_goal(PREFIX_population *cells, double start, double dt, double level, double goal, long steps) {
  long count, lacking;
  attempt_substeps(cells, start, dt, level, goal, steps, cells->blocks, cells->state);
  for (long extra = 0; (count = find_lagging(cells, goal, &lacking)) > 0;) {
    const long attempts = lacking + extra / 2; /* Growing, so that a cell with many sub-steps takes few rounds. */
#if IS_PACKED
    /* The lagging cells are packed into blocks of their own. The last of them fills the spare lanes. */
    double (*const packed)[FIELDS][LANES] = cells->state + cells->blocks;
    const long blocks = (count + LANES - 1) / LANES;
    for (long k = 0; k < blocks * LANES; k++) {
      const long from = cells->lagging[k < count ? k : count - 1];
      for (long field = 0; field < FIELDS; field++)
        packed[k / LANES][field][k % LANES] = cells->state[from / LANES][field][from % LANES];
    }
    attempt_substeps(cells, start, dt, level, goal, attempts, blocks, packed);
    for (long k = 0; k < count; k++) {
      const long to = cells->lagging[k];
      for (long field = 0; field < FIELDS; field++)
        cells->state[to / LANES][field][to % LANES] = packed[k / LANES][field][k % LANES];
    }
#else
    attempt_substeps(cells, start, dt, level, goal, attempts, cells->blocks, cells->state);
#endif
    extra += attempts;
  }
}

/* Takes the steps. Each row of the history gets the first cell's variables. Returns -2 if a cell has failed. */
static int advance_adaptively(PREFIX_population *cells, double t, double dt, long samples, long steps,
    const double *stimulus, double (*history)[FIELDS]) {
  for (long sample = 0, done = 0; sample < samples; sample++) {
    while (done < (sample + 1) * steps) {
      long run = 1; /* Steps with the same stimulus. */
      while (done + run < (sample + 1) * steps && stimulus[done + run] == stimulus[done])
        run++;
      reach_goal(cells, t, dt, stimulus[done], cells->clock + done + run, run);
      done += run;
    }
#if IS_KEPT
    if (cells->kept.device)
      cells->kept.copy(&cells->kept, 1, 0, sizeof *cells->state, 0, 1);
#endif
    for (long field = 0; field < FIELDS; field++)
      history[sample][field] = cells->state[0][field][0];
  }
  cells->clock += samples * steps;
  for (long k = 0; k < cells->count && steps > 0; k++)
    if (cells->state[k / LANES][SIZE][k % LANES] < 0)
      return -2;
  return 0;
}
