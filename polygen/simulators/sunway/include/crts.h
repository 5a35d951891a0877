/* Simulated CRTS: the calls of whichever side is being compiled. */
#ifndef SWSIM_CRTS_H
#define SWSIM_CRTS_H

#ifdef __sw_slave__
#include "slave.h"
#else
#include "athread.h"
typedef volatile long crts_rply_t;
#endif

#endif
