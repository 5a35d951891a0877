#if IS_ADAPTIVE
#include "substeps.c"
#else
#include "arithmetic.h"
#endif

static void fill_field(PREFIX_population *cells, long field, double value) {
  for (long k = 0; k < cells->blocks * LANES; k++)
    cells->state[k / LANES][field][k % LANES] = value;
  copy_fields(cells, 0, field, 1);
}

PREFIX_population *PREFIX_new_cells(long count) {
  PREFIX_population *const cells = count < 0 || count > 1L << 40 ? 0 : calloc(1, sizeof *cells);
  if (!cells)
    return 0;
  cells->count = count, cells->blocks = (count + LANES - 1) / LANES;
  cells->memory = calloc(COPIES * cells->blocks + 1, sizeof *cells->state);
  cells->lagging = calloc(count + 1, sizeof *cells->lagging);
  cells->relative = 1e-6, cells->absolute = 1e-10;
  if (!cells->memory || !cells->lagging) {
    PREFIX_free_cells(cells);
    return 0;
  }
  cells->state = (void *)((char *)cells->memory + (-(size_t)cells->memory & 63));
#if IS_KEPT
  cells->kept.host = (char *)cells->state, cells->kept.bytes = cells->blocks * sizeof *cells->state;
#endif
  follow_defaults(cells->parameters, cells->is_given);
  PREFIX_init_cells(cells);
  return cells;
}

void PREFIX_free_cells(PREFIX_population *cells) {
  if (!cells)
    return;
  free(cells->tables);
  leave_device(cells);
  free(cells->lagging);
  free(cells->memory);
  free(cells);
}

int PREFIX_set_parameter(PREFIX_population *cells, const char *name, double value) {
  const long k = index_of(PREFIX_parameter_names, name);
  if (k < 0)
    return -1;
  cells->parameters[k] = value, cells->is_given[k] = 1;
  follow_defaults(cells->parameters, cells->is_given);
  for (long parameter = 0; PREFIX_parameter_names[parameter]; parameter++) { /* Nodal ones are fields too. */
    const long field = index_of(PREFIX_variable_names, PREFIX_parameter_names[parameter]);
    if (field >= 0 && (parameter == k || !cells->is_set[field]))
      fill_field(cells, field, cells->parameters[parameter]);
  }
  cells->has_tables = 0;
  return 0;
}

int PREFIX_get_parameter(const PREFIX_population *cells, const char *name, double *value) {
  const long k = index_of(PREFIX_parameter_names, name);
  if (k < 0)
    return -1;
  *value = cells->parameters[k];
  return 0;
}

void PREFIX_init_cells(PREFIX_population *cells) {
  double cell[FIELDS] = {0};
  leave_device(cells);
  start_of(cells->parameters, cell);
  for (long k = 0; k < cells->blocks * FIELDS * LANES; k++)
    cells->state[k / LANES / FIELDS][k / LANES % FIELDS][k % LANES] = cell[k / LANES % FIELDS];
  memset(cells->is_set, 0, sizeof cells->is_set);
  cells->t = cells->dt = cells->clock = 0;
}

int PREFIX_set_values(PREFIX_population *cells, const char *name, const double *values) {
  const long field = field_of(name);
  if (field < 0)
    return -1;
  cells->is_set[field] = 1;
  for (long k = 0; k < cells->blocks * LANES; k++)
    cells->state[k / LANES][field][k % LANES] = values[k < cells->count ? k : cells->count - 1] / scale_of(field);
  copy_fields(cells, 0, field, 1);
  return 0;
}

int PREFIX_get_values(const PREFIX_population *cells, const char *name, double *values) {
  const long field = field_of(name), column = index_of(PREFIX_traced_names, name);
  if (field >= 0 || column >= 0)
    copy_fields(cells, 1, field < 0 ? 0 : field, field < 0 ? FIELDS : 1);
  for (long k = 0; field >= 0 && k < cells->count; k++)
    values[k] = cells->state[k / LANES][field][k % LANES] * scale_of(field);
  if (field >= 0 || column < 0)
    return field < 0 ? -1 : 0;
  fenv_t caller;
  feholdexcept(&caller);
  for (long k = 0; k < cells->count; k++) {
    double cell[FIELDS], traced[TRACED];
    for (long source = 0; source < FIELDS; source++)
      cell[source] = cells->state[k / LANES][source][k % LANES];
    trace_of(cells->parameters, cells->t, cells->dt, cell, traced);
    values[k] = traced[column];
  }
  fesetenv(&caller);
  return 0;
}

void PREFIX_clamp_cells(PREFIX_population *cells, int is_clamped) {
  cells->clamped = is_clamped != 0;
}

#if IS_ADAPTIVE
int PREFIX_set_tolerances(PREFIX_population *cells, double relative, double absolute) {
  if (!is_number(relative) || !is_number(absolute) || relative < 0 || absolute <= 0)
    return -1;
  cells->relative = relative, cells->absolute = absolute;
  return 0;
}

#endif
/* Counts the values of states that are infinite or NaN. */
static long count_lost(const PREFIX_population *cells) {
  long count = 0;
  copy_fields(cells, 1, 0, FIELDS);
  for (const long *field = state_fields; *field >= 0; field++)
    for (long k = 0; k < cells->count; k++)
      count += !is_number(cells->state[k / LANES][*field][k % LANES]);
  return count;
}

int PREFIX_step_cells(PREFIX_population *cells, double t, double dt, long steps, const double *stimulus) {
  return PREFIX_record_cells(cells, t, dt, 1, steps, stimulus, 0);
}

int PREFIX_record_cells(PREFIX_population *cells, double t, double dt, long samples, long steps,
    const double *stimulus, double *trace) {
  if (samples < 0 || steps < 0 || (double)samples * steps > 0x1p44)
    return -1;
  if (samples == 0 || cells->count == 0)
    return 0;
  double (*const history)[FIELDS] = calloc(samples, sizeof *history);
  double *const zeros = stimulus ? 0 : calloc(samples * steps + 1, sizeof *zeros);
  /* A caller with traps gets one afterwards, if a state was lost. */
  const int traps = fegetexcept() & (FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  const long lost = traps ? count_lost(cells) : 0;
  fenv_t caller;
  feholdexcept(&caller);
  int status = history && (stimulus || zeros) ? 0 : -1;
#if HAS_TABLES
  status = status ? status : fill_tables(cells, dt);
#endif
  if (status == 0) {
#if IS_ADAPTIVE
    status = advance_adaptively(cells, t, dt, samples, steps, stimulus ? stimulus : zeros, history);
#else
    advance(cells, t, dt, samples, steps, cells->state, stimulus ? stimulus : zeros, history, cells->tables);
#endif
    cells->t = t + samples * steps * dt, cells->dt = dt;
    for (long k = 0; trace && k < samples; k++)
      trace_of(cells->parameters, t + (k + 1) * steps * dt, dt, history[k], trace + k * TRACED);
  }
  free(history);
  free(zeros);
  fesetenv(&caller);
  if (traps && count_lost(cells) > lost)
    feraiseexcept(traps);
  return status;
}
