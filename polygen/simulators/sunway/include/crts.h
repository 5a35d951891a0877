/* Simulated CRTS: the calls of whichever side is being compiled. */
#ifndef SWSIM_CRTS_H
#define SWSIM_CRTS_H

#ifdef SWSIM_SW26010
#error "the SW26010 has no CRTS: include <athread.h> on the MPE and <slave.h> on a CPE"
#elif defined __sw_slave__
#include "slave.h"
#else
#include "athread.h"
typedef volatile long crts_rply_t;
#endif

#endif
