/* The emulator's shared state, and what its files offer each other.
 *
 * A launch runs at once, on the host thread that makes it, and one lock keeps other host threads' calls out. Blocks
 * run one after another. Within a block, each thread in turn runs to its next barrier; such a round is an epoch.
 *
 * The checks do not depend on that order. Each access leaves a stamp with its epoch and thread, and whichever of two
 * conflicting accesses is emulated second finds the stamp of the other. */
#pragma once

#include "common.h"
#include "cuda_runtime.h"
#include "cusim.h"

enum { WARP = 32, MOST_THREADS = 1024, MOST_SHARED_BYTES = 48 * 1024 };

typedef struct uint3 Triple;
typedef uint64_t Epoch;
typedef enum { READ, WRITE, ATOMIC, ACCESS_KINDS } AccessKind;

/* device.c: the device, the life of a call, and the totals */

typedef struct {
  uint64_t calls, launches, bytes_to_device, bytes_to_host, device_bytes, device_peak_bytes, shared_peak_bytes;
  uint64_t global_bytes, global_sectors, shared_requests, bank_conflicts, barriers;
} Totals;
extern Totals totals;
extern uint64_t device_capacity;

/* Every call starts here, and does its work only on cudaSuccess. `failure` is its error under POLYGEN_SIM_FAIL. */
cudaError_t call_begin(Site site, cudaError_t failure);
/* Every call ends here, with its result. */
cudaError_t call_end(cudaError_t result);
/* Notes why a launch fails, in case the program never asks. */
void call_refuse_launch(Site site, const char *reason);

/* report.c */

const char *thread_name(unsigned thread);
/* Reports the host's own use of device memory, which is a fault. */
void report_faults(void);

/* launch.c */

typedef struct {
  const char *name;
  void (*entry)(const void *);
  const void *parameters;
  size_t parameter_bytes;
  unsigned threads;                      /* in a block */
  Epoch first_epoch, block_epoch, epoch; /* the launch's first, the block's first, and the present one */
} Launch;
extern Launch launch;
extern EXPORT Triple cusim_thread_index, cusim_block_index, cusim_block_size, cusim_grid_size;

/* block.c: taking turns, and barriers */

enum { STACK_BYTES = 576 * 1024 }; /* CUDA allows a thread 512 KB */

extern __thread uintptr_t thread_stack; /* the lowest address of the running thread's stack, or 0 on the host */
extern unsigned thread_number;
void block_run(void);

/* fiber.c */

/* A stack that is not in use, as the value of its stack pointer. */
typedef void *Fiber;
/* `body` must not return. */
Fiber fiber_create(uintptr_t stack_top, void (*body)(void));
void fiber_switch(Fiber *from, Fiber to);

/* regions.c: allocations and variables */

enum { PAGE_BYTES = 4096 };

typedef uint64_t Stamp;

typedef struct {
  Stamp *stamps[ACCESS_KINDS]; /* one for each grain, or null before the first such access */
  uint8_t splits;              /* how often its grains of 8 bytes have been halved, for smaller accesses */
  bool is_filled;              /* an allocation's page is poisoned only when it is first used */
} Page;

typedef enum { ALLOCATION, FREED, GLOBAL_VARIABLE, SHARED_VARIABLE } RegionKind;

typedef struct {
  RegionKind kind;
  uintptr_t start;
  size_t size;
  size_t guard; /* the bytes on either side that are nearer to it than to anything else */
  Page *pages;
  const char *symbol;    /* of a variable */
  Site allocated, freed; /* of an allocation */
  Epoch opened;          /* the first epoch of the launch, or for shared memory the block, that last used it */
} Region;

Region *region_create(Region value); /* with its pages, and added */
void region_add(Region *region);
void region_remove(const Region *region);
/* The region that holds the address or has it in a guard, or null. */
Region *region_near(uintptr_t address);
const char *region_name(const Region *region);
/* The name that the source gives to the variable with this symbol. */
const char *unmangled(const char *symbol);
/* Stops the program unless the bytes lie within a live region. `action` is a phrase such as "reads". */
void region_check(const Region *region, uintptr_t address, size_t size, Site site, const char *action);
static inline size_t region_pages(const Region *region) { return round_to(region->size, PAGE_BYTES) / PAGE_BYTES; }

/* memory.c: cudaMalloc and cudaFree */

/* Lifts an allocation's protection until the present call ends. Does nothing to a variable. */
void memory_open(Region *region);
void memory_close_all(void);
/* Poisons those of these bytes' pages that have not been used yet. */
void memory_fill(Region *region, size_t offset, size_t size);

/* variables.c: __device__, __constant__ and __shared__ variables */

/* Makes regions of them. Each host thread has its own copy of shared memory, so each call comes here first. */
void variables_attach(void);
bool variables_contain(uintptr_t address);
size_t variables_shared_bytes(void (*entry)(const void *));

/* access.c: loads and stores */

/* A load or a store in the program's code. */
typedef struct {
  uint32_t number; /* from 1, once it has touched device memory */
  Region *region;  /* the one that it last touched */
} Instruction;

void access_start(void);
Site instruction_site(uint32_t number);
void access_end_spin(void);
void access_forget(const Region *region);

/* races.c */

void races_check(Region *region, size_t offset, size_t size, AccessKind kind, const Instruction *instruction);
/* The running thread is about to compare and swap here, so its earlier read of these bytes was only a guess. */
void races_excuse_guess(Region *region, size_t offset, size_t size);
void races_end_turn(void);
void races_release(Region *region);

/* traffic.c: the requests that a warp makes */

extern bool traffic_enabled;
void traffic_count(const Region *region, size_t offset, size_t size, const Instruction *instruction);
void traffic_end_warp(void);
