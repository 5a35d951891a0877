/* A launch: its limits, and its grid of blocks. */
#include <fenv.h>

#include "runtime.h"

enum { MOST_BLOCKS_X = INT32_MAX, MOST_BLOCKS_YZ = 65535, MOST_THREADS_Z = 64, MOST_NESTED = 16 };

Launch launch;
Triple cusim_thread_index, cusim_block_index, cusim_block_size, cusim_grid_size;

typedef struct {
  Triple grid, block;
  size_t dynamic_shared_bytes;
  Site site;
} Configuration;

/* A stack, since the arguments of one launch may make another. */
static __thread Configuration pending[MOST_NESTED];
static __thread int pending_count;

EXPORT void cusim_configure(Triple grid, Triple block, size_t dynamic_shared_bytes) {
  if (thread_stack) violation("unsupported", CALLER, "launches a kernel from the device");
  if (pending_count == MOST_NESTED) violation("unsupported", CALLER, "launches what is not a __global__ function");
  pending[pending_count++] = (Configuration){grid, block, dynamic_shared_bytes, CALLER};
}

static bool within(Triple size, Triple most) {
  return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

static cudaError_t check_limits(Configuration wanted, const char *name, unsigned most_threads, size_t shared_bytes) {
  Triple grid = wanted.grid, block = wanted.block;
  unsigned threads = block.x * block.y * block.z;
#define REFUSE(error, format, ...) \
  (call_refuse_launch(wanted.site, text("launches '%s' with " format, name, __VA_ARGS__)), error)
  if (!within(grid, (Triple){MOST_BLOCKS_X, MOST_BLOCKS_YZ, MOST_BLOCKS_YZ}))
    return REFUSE(cudaErrorInvalidConfiguration, "a grid of (%u, %u, %u), outside (1, 1, 1) to (%d, %d, %d)", grid.x,
                  grid.y, grid.z, MOST_BLOCKS_X, MOST_BLOCKS_YZ, MOST_BLOCKS_YZ);
  if (!within(block, (Triple){MOST_THREADS, MOST_THREADS, MOST_THREADS_Z}) || threads > MOST_THREADS)
    return REFUSE(cudaErrorInvalidConfiguration, "a block of (%u, %u, %u), not 1 to %d threads with at most %d along z",
                  block.x, block.y, block.z, MOST_THREADS, MOST_THREADS_Z);
  if (threads > most_threads)
    return REFUSE(cudaErrorInvalidValue, "%u threads in a block, and its __launch_bounds__ allow %u", threads,
                  most_threads);
  if (shared_bytes > MOST_SHARED_BYTES)
    return REFUSE(cudaErrorInvalidValue, "%zu bytes of shared memory, and a block has %d", shared_bytes,
                  MOST_SHARED_BYTES);
  return cudaSuccess;
}

static void run_grid(void) {
  Triple *at = &cusim_block_index, size = cusim_grid_size;
  fenv_t host; /* whose rounding, traps and flags a GPU does not share */
  fegetenv(&host);
  fesetenv(FE_DFL_ENV);
  for (at->z = 0; at->z < size.z; at->z++)
    for (at->y = 0; at->y < size.y; at->y++)
      for (at->x = 0; at->x < size.x; at->x++) block_run();
  fesetenv(&host);
}

EXPORT void cusim_launch(const char *name, unsigned most_threads, void (*entry)(const void *), const void *parameters,
                         size_t parameter_bytes) {
  if (!pending_count) violation("unsupported", CALLER, "calls the kernel '%s' without <<<...>>>", name);
  Configuration wanted = pending[--pending_count];
  cudaError_t error = call_begin(wanted.site, cudaErrorLaunchOutOfResources);
  size_t shared_bytes;
  if (__builtin_add_overflow(variables_shared_bytes(entry), wanted.dynamic_shared_bytes, &shared_bytes))
    shared_bytes = SIZE_MAX;
  if (!error) error = check_limits(wanted, name, most_threads, shared_bytes);
  if (!error) {
    totals.launches++;
    totals.shared_peak_bytes = MAX(totals.shared_peak_bytes, shared_bytes);
    cusim_grid_size = wanted.grid, cusim_block_size = wanted.block;
    unsigned threads = wanted.block.x * wanted.block.y * wanted.block.z;
    launch = (Launch){name, entry, parameters, parameter_bytes, threads, .epoch = launch.epoch};
    launch.first_epoch = launch.epoch + 1;
    run_grid();
  }
  call_end(error);
}
