/* Performance counters for the kernel alone and all its threads, from the interface that `perf` uses.
 * SURVEY_EVENTS lists them as "TYPE:CONFIG:NAME TYPE:CONFIG:NAME ...", in perf_event_open's numbers.
 */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes.h"

enum { MAX_EVENTS = 32 };

static struct {
  char name[64];
  int descriptor;
} events[MAX_EVENTS];
static int event_count;

/* Before main, because only threads that start later inherit a counter. */
__attribute__((constructor)) static void open_counters(void) {
  const char *list = getenv("SURVEY_EVENTS");
  unsigned type;
  unsigned long long config;
  int length;
  while (list && event_count < MAX_EVENTS &&
         sscanf(list, "%u:%llu:%63s%n", &type, &config, events[event_count].name, &length) == 3) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = type,
        .config = config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    events[event_count].descriptor = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    if (events[event_count].descriptor >= 0)
      event_count++;
    list += length;
  }
}

void survey_start_counters(void) {
  for (int i = 0; i < event_count; i++)
    ioctl(events[i].descriptor, PERF_EVENT_IOC_ENABLE, 0);
}

void survey_stop_counters(void) {
  for (int i = 0; i < event_count; i++)
    ioctl(events[i].descriptor, PERF_EVENT_IOC_DISABLE, 0);
}

void survey_print_counters(FILE *file) {
  const char *separator = "";
  for (int i = 0; i < event_count; i++) {
    struct {
      uint64_t count, enabled, running;
    } reading;
    if (read(events[i].descriptor, &reading, sizeof reading) != sizeof reading || !reading.running)
      continue;
    /* With more events than counters they take turns, and each is scaled to the whole time. */
    double count = (double)reading.count * (double)reading.enabled / (double)reading.running;
    fprintf(file, "%s\"%s\": %.0f", separator, events[i].name, count);
    separator = ", ";
  }
}
