/* The timeline, as Chrome trace events. Each CPE is a process there, and each of its tracks a thread.
 *
 * Times are rounded to whole nanoseconds, which is what Perfetto keeps, before a duration is worked out. Slices
 * that meet then still meet. Only integers are printed, since the program's locale may have a decimal comma. */
#include "runtime.h"

enum {
  DEFAULT_LIMIT = 64 << 20,
  LEAST_LIMIT = 4096,
  EVENT_BYTES = 384,               /* no event is longer */
  RESERVE_BYTES = 3 * EVENT_BYTES, /* for the launch that is cut, the mark of the cut, and the ending */
  MPE = 1,                         /* its process and its thread */
};

#define TIME "%" PRIu64 ".%03" PRIu64
#define MICROSECONDS(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

static const char *path;
static FILE *file;
static pid_t writer;
static uint64_t limit, written;
static bool cut;
static uint64_t reached; /* the latest time at which a slice was issued */

static struct {
  bool named, tracks_named[TRACKS];
  uint64_t busy_until[TRACKS];
} processes[CORE_GROUPS * CPES];

static uint64_t nanoseconds(double seconds) { return seconds * 1e9 + 0.5; }

static _Noreturn void cannot_write(void) { FAIL("cannot write the trace %s: %s", path, strerror(errno)); }

#define print(...) count_written(fprintf(file, __VA_ARGS__))
static void count_written(int length) {
  if (length < 0) cannot_write();
  written += length;
}

/* A slice may need three events: its own, and two that introduce its track. */
static bool has_room(void) {
  if (written + 3 * EVENT_BYTES + RESERVE_BYTES > limit) cut = true;
  return !cut;
}

bool trace_open(void) {
  path = getenv("POLYGEN_SIM_TRACE");
  if (!path || !*path) return false;
  limit = read_setting("POLYGEN_SIM_TRACE_BYTES", DEFAULT_LIMIT, LEAST_LIMIT, UINT64_MAX);
  if (!(file = fopen(path, "we"))) cannot_write();
  writer = getpid();
  print("{\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"MPE (modelled)\"}},\n"
        "{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":\"launches\"}}",
        MPE, MPE, MPE);
  if (fflush(file)) cannot_write();
  return true;
}

void trace_slice(int cpe, Track track, double from, double to, size_t bytes) {
  static const char *const names[TRACKS] = {"compute", "DMA get", "DMA put", "RMA"};
  if (!file || !has_room()) return;
  /* The CPEs start after the whole cost of the spawn and the join. */
  double origin = totals.modelled_seconds + LAUNCH_SECONDS;
  uint64_t issued = nanoseconds(origin + from / CYCLES_PER_SECOND), end = nanoseconds(origin + to / CYCLES_PER_SECOND);
  if (track == TRACK_COMPUTE && issued == end) return;

  int index = core_group * CPES + cpe, process = (index + 1) * 10, thread = process + 1 + track;
  if (!processes[index].named)
    print(",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"CPE %d.%02d (modelled)\"}}",
          process, core_group, cpe);
  if (!processes[index].tracks_named[track])
    print(",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":\"%s\"}}", process,
          thread, names[track]);
  processes[index].named = processes[index].tracks_named[track] = true;

  /* Transfers of one track end in order, so each is drawn from the end of the one before, if that is later. */
  uint64_t *busy_until = &processes[index].busy_until[track], start = MAX(issued, *busy_until);
  *busy_until = end;
  reached = MAX(reached, issued);
  print(",\n{\"ph\":\"X\",\"cat\":\"modelled\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":" TIME ",\"dur\":" TIME,
        names[track], process, thread, MICROSECONDS(start), MICROSECONDS(end - start));
  if (track == TRACK_COMPUTE) print("}");
  else print(",\"args\":{\"bytes\":%zu,\"issued\":" TIME "}}", bytes, MICROSECONDS(issued));
}

void trace_launch(const char *kernel, double from, double to) {
  static bool finished;
  if (!file || finished) return;
  bool is_last = !has_room();
  uint64_t start = nanoseconds(from), end = nanoseconds(to);
  /* The kernel's name is an identifier, so it needs no escapes. One too long to fit is left out. */
  print(",\n{\"ph\":\"X\",\"cat\":\"modelled\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":" TIME ",\"dur\":" TIME "}",
        strlen(kernel) < EVENT_BYTES / 2 ? kernel : "launch", MPE, MPE, MICROSECONDS(start), MICROSECONDS(end - start));
  if (is_last) {
    finished = true;
    print(",\n{\"ph\":\"i\",\"s\":\"g\",\"name\":\"trace cut\",\"pid\":%d,\"tid\":%d,\"ts\":" TIME "}", MPE, MPE,
          MICROSECONDS(MAX(reached, start)));
    fprintf(stderr,
            "simulator: warning: the trace %s was cut in launch %" PRIu64 ", to stay within %" PRIu64 " bytes\n"
            "help: run a smaller problem, or raise POLYGEN_SIM_TRACE_BYTES\n",
            path, totals.launches, limit);
  }
  if (fflush(file)) cannot_write();
}

void trace_close(void) {
  /* A child of the program shares the file, and must not end it. */
  if (!file || getpid() != writer) return;
  print("\n],\n\"displayTimeUnit\":\"ns\",\n"
        "\"otherData\":{\"version\":1,\"clock\":\"modelled\",\"chip\":\"" CHIP_NAME "\",\"cut\":%s}}\n",
        cut ? "true" : "false");
  if (fclose(file)) cannot_write();
  file = NULL;
}
