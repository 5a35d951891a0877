#pragma once
#include "inline.h"

/* For the formulas by which an entry test picks a version of its nest. */
POLYGEN_INLINE double polygen_least(double a, double b) { return a < b ? a : b; }
POLYGEN_INLINE double polygen_most(double a, double b) { return a > b ? a : b; }
POLYGEN_INLINE double polygen_round_up(double a) { return a < 1e15 ? (double)(long)(a + 0.999) : a; }
