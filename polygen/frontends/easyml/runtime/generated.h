/* Stands in for what the templates print for a model, so that the other files here compile alone. Never copied. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include "../../../templates/runtime/shared/kept.h"
#include "interface.h"

enum { LANES = 8, FIELDS = 4, PARAMETERS = 1, TRACED = 1, TABLES = 1, COPIES = 2, MISSED = 1, STEPS = 2, SIZE = 3 };

extern const long state_fields[];
extern const struct { const char *word; double value; } flags[2];

long field_of(const char *name);
double scale_of(long field);
void follow_defaults(double *parameters, const double *is_given);
void start_of(const double *parameters, double *cell);
void trace_of(const double *parameters, double t, double dt, const double *cell, double *values);
int fill_tables(PREFIX_population *cells, double dt);
void exact_step(const double *parameters, double t, double dt, double clamped, const double *stimulus, long first,
    long step, double (*block)[LANES], long lane);
void attempt_substeps(PREFIX_population *cells, double start, double dt, double level, double goal, long attempts,
    long blocks, double (*state)[FIELDS][LANES]);
void advance(PREFIX_population *cells, double t, double dt, long samples, long steps, double (*state)[FIELDS][LANES],
    const double *stimulus, double (*history)[FIELDS], const double *tables);
