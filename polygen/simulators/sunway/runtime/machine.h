/* The SW26010Pro in numbers. Those marked "assumed" have no published figure. */
#ifndef SWSIM_MACHINE_H
#define SWSIM_MACHINE_H

enum {
  MESH_SIDE = 8,
  CPES = MESH_SIDE * MESH_SIDE,
  /* Of 256 KB, the default data cache takes 32 and the vendor's runtime about 2. The stack shares the rest. */
  LDM_BYTES_WITH_STACK = 222 * 1024,
  LDM_BYTES = 220 * 1024,
  /* Transfers move whole words, and a DMA descriptor has 18 bits for the length. */
  WORD = 4,
  DMA_LENGTH_LIMIT = 1 << 18,
  VECTOR_BYTES = 64,
  MEMORY_LINE_BYTES = 128,
};

#define CYCLES_PER_SECOND 2.25e9
#define LAUNCH_SECONDS 20e-6 /* assumed */

/* One CPE alone: a latency in cycles, and then bytes per cycle. */
#define DMA_GET_LATENCY 500.0
#define DMA_GET_RATE 17.8
#define DMA_PUT_LATENCY 245.0
#define DMA_PUT_RATE 18.8
#define RMA_LATENCY 115.0
#define RMA_RATE 25.6
#define BARRIER_LATENCY RMA_LATENCY /* assumed */

/* GB/s of a whole core group, for requests of 32, 64, ... 4096 bytes. The last column, for large requests,
 * is taken to hold from LARGE_REQUEST_BYTES on. */
#define LARGE_REQUEST_BYTES 65536.0 /* assumed */
#define GET_ALIGNED_GBS {4.0, 8.0, 16, 22, 31, 37, 46, 48, 48}
#define GET_UNALIGNED_GBS {4.0, 8.0, 11, 18, 27, 34, 44, 47, 48}
#define PUT_ALIGNED_GBS {1.8, 3.5, 35, 34, 33, 33, 34, 34, 36}
#define PUT_UNALIGNED_GBS {1.8, 1.8, 2.7, 4.9, 8.8, 13, 16, 23, 34}

#endif
