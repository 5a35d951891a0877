/* The requests that a warp would make of memory.
 *
 * The threads of a warp run one after another here. What each does the nth time that it passes an instruction in an
 * epoch is taken to be one request. A request is kept as the list of the sectors, or the words, that it touches. */
#include "runtime.h"

enum { SECTOR_BYTES = 32, BANK_BYTES = 4, BANKS = 32, WIDEST_ACCESS = 16 };
/* A warp may run for very long. Beyond this many requests, each further access counts as one of its own. */
enum { MOST_REQUESTS = 1 << 21 };

typedef struct {
  uint32_t unit; /* the low bits of the number of a sector or a word */
  uint32_t next; /* one more than an index into `links`, or 0 */
} Link;

typedef struct {
  uint32_t first;
  uint32_t banks; /* of shared memory: a bit for each that it touches */
  bool has_conflict;
} Request;

typedef struct {
  ARRAY_OF(Request) requests;
  unsigned thread; /* the last to pass */
  size_t passes;   /* by that thread */
} History;

bool traffic_enabled;

static ARRAY_OF(History) histories; /* for each instruction */
static ARRAY_OF(uint32_t) in_use;   /* the instructions that this warp has passed */
static ARRAY_OF(Link) links;
static size_t request_count;

/* Null if there is no room for it. */
static Request *next_request(uint32_t instruction) {
  while (histories.count <= instruction) APPEND(histories) = (History){0};
  History *history = &histories.items[instruction];
  if (history->thread != thread_number || !history->requests.count)
    history->thread = thread_number, history->passes = 0;
  if (history->passes == history->requests.count) {
    if (request_count == MOST_REQUESTS) return NULL;
    if (!history->requests.count) APPEND(in_use) = instruction;
    APPEND(history->requests) = (Request){0};
    request_count++;
  }
  return &history->requests.items[history->passes++];
}

static bool has_unit(const Request *request, uint32_t unit) {
  for (uint32_t link = request->first; link; link = links.items[link - 1].next)
    if (links.items[link - 1].unit == unit) return true;
  return false;
}

static void add_unit(Request *request, uint32_t unit) {
  APPEND(links) = (Link){unit, request->first};
  request->first = links.count;
}

static void count_global(Request *request, uintptr_t address, size_t size) {
  for (uintptr_t sector = address / SECTOR_BYTES; sector * SECTOR_BYTES < address + size; sector++) {
    if (request && has_unit(request, sector)) continue;
    if (request) add_unit(request, sector);
    totals.global_sectors++;
  }
}

static void count_shared(Request *request, uintptr_t address, size_t size) {
  totals.shared_requests += !request || !request->first;
  for (uintptr_t word = address / BANK_BYTES; request && word * BANK_BYTES < address + size; word++) {
    uint32_t bank = 1u << word % BANKS;
    if (request->banks & bank && has_unit(request, word)) continue;
    request->has_conflict |= (request->banks & bank) != 0;
    request->banks |= bank;
    add_unit(request, word);
  }
}

void traffic_count(const Region *region, size_t offset, size_t size, const Instruction *instruction) {
  if (region->kind != SHARED_VARIABLE) totals.global_bytes += size;
  for (size_t done = 0; done < size; done += WIDEST_ACCESS) {
    size_t piece = MIN(size - done, WIDEST_ACCESS);
    Request *request = next_request(instruction->number);
    if (region->kind == SHARED_VARIABLE) count_shared(request, region->start + offset + done, piece);
    else count_global(request, region->start + offset + done, piece);
  }
}

/* A bank serves one word in each pass. The conflicts are the passes beyond those that so many words need anyway. */
static unsigned conflicts(const Request *request) {
  unsigned in_bank[BANKS] = {0}, words = 0, passes = 0;
  for (uint32_t link = request->first; link; link = links.items[link - 1].next, words++)
    if (++in_bank[links.items[link - 1].unit % BANKS] > passes) passes++;
  return passes - round_to(words, BANKS) / BANKS;
}

void traffic_end_warp(void) {
  while (in_use.count) {
    History *history = &histories.items[in_use.items[--in_use.count]];
    FOR_EACH(request, history->requests)
      if (request->has_conflict) totals.bank_conflicts += conflicts(request);
    history->requests.count = 0;
  }
  links.count = request_count = 0;
}
