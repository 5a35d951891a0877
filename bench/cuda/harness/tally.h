/* What a program asks of the CUDA runtime. */
#ifndef BENCH_TALLY_H
#define BENCH_TALLY_H

struct bench_tally {
  double kernel_seconds, to_device_seconds, to_host_seconds;
  long launches, bytes_to_device, bytes_to_host;
};

double bench_now(void);

/* Notes a launch that is about to happen. Only a library with a runtime of its own needs to say so. */
void bench_launch(void);

/* Waits for the device, and returns all that happened since the last call. */
struct bench_tally bench_take_tally(void);

#endif
