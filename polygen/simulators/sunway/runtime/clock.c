/* Modelled time.
 *
 * The CPEs are not simulated in order of time, but they compete for memory in that order. So each one records
 * its events, and after the launch a discrete-event replay gives them their times. */
#include <math.h>

#include "runtime.h"

/* The kinds of transfer are their tracks in the trace. */
typedef enum { DMA_GET = TRACK_DMA_GET, DMA_PUT = TRACK_DMA_PUT, RMA = TRACK_RMA, WAIT, MEET, RETURN } EventKind;

typedef struct {
  EventKind kind;
  uint32_t timing; /* the transfer that starts, or is waited for */
  uint64_t cycles; /* of computation before the event */
  uint32_t bytes;
  union {
    double memory_cycles; /* DMA: how long it keeps the memory busy */
    int sender;           /* RMA */
    CpeSet members;       /* MEET */
  };
} Event;

typedef struct {
  ARRAY_OF(Event) events;
  size_t next;
  double now;                /* when the last event ended */
  double computing_since;    /* when it last stood still */
  double dma_free, rma_free; /* when its engines can take more */
} Timeline;

bool clock_enabled;
uint64_t swsim_cycles;

static Timeline timelines[CPES];
static ARRAY_OF(double) finishes; /* transfer `timing` is at timing - 1; infinite until it starts */
static double memory_free;

/* Recording */

static void record(Event event) {
  if (!clock_enabled) return;
  event.cycles = swsim_cycles;
  swsim_cycles = 0;
  APPEND(timelines[self->id].events) = event;
}

static uint32_t record_transfer(Event event) {
  APPEND(finishes) = INFINITY;
  event.timing = finishes.count;
  record(event);
  return event.timing;
}

/* Interpolates the measured time of one request, linearly in its size. A large one is assumed to have 64 KB. */
static double request_nanoseconds(size_t bytes, const double *rates) {
  static const double sizes[] = {32, 64, 128, 256, 512, 1024, 2048, 4096, 65536};
  size_t above = 0;
  while (above < COUNT_OF(sizes) && sizes[above] < bytes) above++;
  if (above == 0) return sizes[0] / rates[0];
  if (above == COUNT_OF(sizes)) return bytes / rates[above - 1];
  double low = sizes[above - 1] / rates[above - 1], high = sizes[above] / rates[above];
  return low + (high - low) * (bytes - sizes[above - 1]) / (sizes[above] - sizes[above - 1]);
}

/* How long a request keeps the memory busy. */
static double memory_nanoseconds(Footprint footprint, bool writing) {
  static const double tables[2][2][9] = {{{GET_UNALIGNED_GBS}, {GET_ALIGNED_GBS}},
                                         {{PUT_UNALIGNED_GBS}, {PUT_ALIGNED_GBS}}};
#ifdef STRIDED_GBS
  /* The two tables come from different programs. Gaps must not make a request faster than it would be without. */
  if (footprint.count > 1)
    return MAX(footprint.count * request_nanoseconds(footprint.block, (const double[]){STRIDED_GBS}),
               request_nanoseconds(footprint.count * footprint.block, tables[writing][true]));
#endif
  /* The stack moves from run to run, so it always counts as unaligned. */
  size_t aligned = 0;
  if (!objects_on_stack(footprint.start))
    for (size_t i = 0; i < footprint.count; i++)
      aligned += (footprint.start + i * footprint.pitch) % MEMORY_LINE_BYTES == 0;
  return aligned * request_nanoseconds(footprint.block, tables[writing][true]) +
         (footprint.count - aligned) * request_nanoseconds(footprint.block, tables[writing][false]);
}

uint32_t clock_dma(Footprint footprint, bool writing) {
  if (!clock_enabled) return 0;
  double cycles = memory_nanoseconds(footprint, writing) * 1e-9 * CYCLES_PER_SECOND;
  return record_transfer(
      (Event){writing ? DMA_PUT : DMA_GET, .bytes = footprint.block * footprint.count, .memory_cycles = cycles});
}

uint32_t clock_rma(const Cpe *sender, size_t size) {
  return clock_enabled ? record_transfer((Event){RMA, .bytes = size, .sender = sender->id}) : 0;
}

void clock_wait(uint32_t timing) {
  if (timing) record((Event){WAIT, .timing = timing});
}

void clock_meet(CpeSet members) { record((Event){MEET, .members = members}); }
void clock_return(void) { record((Event){.kind = RETURN}); }

/* Replay */

static const Event *next_event(const Timeline *timeline) {
  return timeline->next < timeline->events.count ? &timeline->events.items[timeline->next] : NULL;
}

static double arrival(const Timeline *timeline) { return timeline->now + next_event(timeline)->cycles; }

/* When the CPE's next event can happen; infinite if that depends on a CPE that has not got there yet. */
static double due(const Timeline *timeline) {
  const Event *event = next_event(timeline);
  if (!event) return INFINITY;
  if (event->kind == WAIT) return MAX(arrival(timeline), finishes.items[event->timing - 1]);
  if (event->kind != MEET) return arrival(timeline);
  double last = 0;
  for (CpeSet rest = event->members; rest; rest &= rest - 1) {
    const Timeline *member = &timelines[__builtin_ctzll(rest)];
    const Event *theirs = next_event(member);
    if (!theirs || theirs->kind != MEET || theirs->members != event->members) return INFINITY;
    last = MAX(last, arrival(member));
  }
  return last + BARRIER_LATENCY;
}

/* A DMA streams through its CPE's engine and through the shared memory. Each serves requests in order of arrival,
 * and the slower decides. An RMA streams through its sender's engine; a get first has to reach the sender. */
static double finish_time(Timeline *timeline, const Event *event, double start) {
  if (event->kind == RMA) {
    Timeline *sender = &timelines[event->sender];
    sender->rma_free = MAX(sender->rma_free, start + (sender == timeline ? 0 : RMA_LATENCY)) + event->bytes / RMA_RATE;
    return sender->rma_free + RMA_LATENCY;
  }
  bool put = event->kind == DMA_PUT;
  timeline->dma_free = MAX(timeline->dma_free, start) + event->bytes / (put ? DMA_PUT_RATE : DMA_GET_RATE);
  memory_free = MAX(memory_free, start) + event->memory_cycles;
  return MAX(timeline->dma_free + (put ? DMA_PUT_LATENCY : DMA_GET_LATENCY), memory_free);
}

/* Takes a CPE past its next event, which ends `now`. */
static void advance(int id, double now) {
  Timeline *timeline = &timelines[id];
  if (now > arrival(timeline) || next_event(timeline)->kind == RETURN) {
    trace_slice(id, TRACK_COMPUTE, timeline->computing_since, arrival(timeline), 0);
    timeline->computing_since = now;
  }
  timeline->now = now;
  timeline->next++;
}

double clock_replay(void) {
  double dues[CPES], end = 0;
  for (int id = 0; id < CPES; id++) dues[id] = due(&timelines[id]);
  for (;;) {
    int first = 0;
    for (int id = 1; id < CPES; id++)
      if (dues[id] < dues[first]) first = id;
    double now = dues[first];
    if (now == INFINITY) break;
    end = MAX(end, now);

    const Event *event = next_event(&timelines[first]);
    if (event->kind <= RMA) {
      double finish = finishes.items[event->timing - 1] = finish_time(&timelines[first], event, now);
      trace_slice(event->kind == RMA ? event->sender : first, (Track)event->kind, now, finish, event->bytes);
    }
    CpeSet moved = event->kind == MEET ? event->members : (CpeSet)1 << first;
    for (CpeSet rest = moved; rest; rest &= rest - 1) advance(__builtin_ctzll(rest), now);
    /* Only an RMA can unblock another CPE's wait. The last CPE to reach a meeting moves all of its members. */
    for (CpeSet rest = event->kind == RMA ? ALL_CPES : moved; rest; rest &= rest - 1) {
      int id = __builtin_ctzll(rest);
      if (moved >> id & 1 || dues[id] == INFINITY) dues[id] = due(&timelines[id]);
    }
  }
  for (int id = 0; id < CPES; id++) release(timelines[id].events.items);
  memset(timelines, 0, sizeof timelines);
  finishes.count = 0;
  memory_free = 0;
  return end / CYCLES_PER_SECOND;
}
