/* What the code in the other headers calls in the runtime. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct uint3 {
  unsigned x, y, z;
};

/* The next kernel that this host thread calls is launched so. */
void cusim_configure(struct uint3 grid, struct uint3 block, size_t dynamic_shared_bytes);
/* Runs `entry(parameters)` for each thread. */
void cusim_launch(const char *name, unsigned most_threads, void (*entry)(const void *), const void *parameters,
                  size_t parameter_bytes);
/* `barrier` tells apart those that share a line. */
void cusim_barrier(const char *where, int barrier);

/* The two halves of an atomic operation. No other thread runs between them. */
void cusim_atomic_load(const void *address, void *value, size_t size, bool is_compare_and_swap);
void cusim_atomic_store(void *address, const void *value, size_t size);
