/* The device as the environment describes it, the life of a call, and the totals. */
#include "runtime.h"

Totals totals;
uint64_t device_capacity;

static uint64_t devices, failing_call;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread cudaError_t last_error;

/* The first launch that has failed since the program last asked for an error. */
static struct {
  Site site;
  const char *reason;
} refused;

/* As with CUDA, a child that is forked after the first call has no device. The lock may have been another thread's. */
static bool is_forked;

static void enter_child(void) {
  is_forked = true;
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

cudaError_t call_begin(Site site, cudaError_t failure) {
  if (thread_stack) violation("unsupported", site, "makes a call that works only on the host");
  pthread_mutex_lock(&lock);
  if (is_forked) return cudaErrorInitializationError;
  if (!totals.calls++) {
    pthread_atfork(NULL, NULL, enter_child);
    image_load();
    access_start();
    report_faults();
  }
  variables_attach();
  return !devices ? cudaErrorNoDevice : totals.calls == failing_call ? failure : cudaSuccess;
}

cudaError_t call_end(cudaError_t result) {
  memory_close_all();
  pthread_mutex_unlock(&lock);
  if (result) last_error = result;
  return result;
}

void call_refuse_launch(Site site, const char *reason) {
  if (!refused.reason) refused.site = site, refused.reason = reason;
}

cudaError_t cudaGetDeviceCount(int *count) {
  cudaError_t error = call_begin(CALLER, cudaErrorUnknown);
  if (!count) return call_end(cudaErrorInvalidValue);
  *count = !error;
  return call_end(error);
}

cudaError_t cudaGetDevice(int *device) {
  cudaError_t error = !devices ? cudaErrorNoDevice : !device ? cudaErrorInvalidValue : cudaSuccess;
  if (error) return last_error = error;
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return call_end(call_begin(CALLER, cudaErrorUnknown) ?: device ? cudaErrorInvalidDevice : cudaSuccess);
}

cudaError_t cudaDeviceSynchronize(void) { return call_end(call_begin(CALLER, cudaErrorLaunchFailure)); }

cudaError_t cudaPeekAtLastError(void) {
  if (last_error) refused.reason = NULL;
  return last_error;
}

cudaError_t cudaGetLastError(void) {
  cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

const char *cudaGetErrorString(cudaError_t error) {
#define DESCRIBE(name, number, description) if (error == name) return description;
  CUSIM_ERRORS(DESCRIBE)
  return cudaGetErrorString(cudaErrorUnknown);
}

__attribute__((constructor(101))) static void start(void) {
  devices = read_setting("POLYGEN_SIM_DEVICES", 1, 0, 1);
  device_capacity = read_setting("POLYGEN_SIM_MEMORY", (uint64_t)16 << 30, 0, INT64_MAX);
  failing_call = read_setting("POLYGEN_SIM_FAIL", 0, 0, INT64_MAX);
  traffic_enabled = totals_wanted();
}

#define TOTAL(name) ", \"" name "\": %" PRIu64

__attribute__((destructor(101))) static void finish(void) {
  if (refused.reason)
    violation("launch-limit", refused.site, "%s\nhelp: the launch failed, and cudaGetLastError would have said so",
              refused.reason);
  // clang-format off
  totals_write("{\"version\": 1" TOTAL("calls") TOTAL("launches") TOTAL("bytes_to_device") TOTAL("bytes_to_host")
               TOTAL("device_peak_bytes") TOTAL("leaked_bytes") TOTAL("shared_peak_bytes") TOTAL("global_bytes")
               TOTAL("global_sectors") TOTAL("shared_requests") TOTAL("bank_conflicts") TOTAL("barriers") "}\n",
               totals.calls, totals.launches, totals.bytes_to_device, totals.bytes_to_host,
               totals.device_peak_bytes, totals.device_bytes, totals.shared_peak_bytes, totals.global_bytes,
               totals.global_sectors, totals.shared_requests, totals.bank_conflicts, totals.barriers);
  // clang-format on
}
