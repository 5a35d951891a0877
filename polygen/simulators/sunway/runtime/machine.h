/* The two chips in numbers. Those marked "assumed" have no published figure. */
#ifndef SWSIM_MACHINE_H
#define SWSIM_MACHINE_H

enum {
  MESH_SIDE = 8,
  CPES = MESH_SIDE * MESH_SIDE,
  CORE_GROUPS = 6, /* that one launch can use */
  /* Transfers move whole words, and a DMA descriptor has 18 bits for the length. */
  WORD = 4,
  DMA_LENGTH_LIMIT = 1 << 18,
  MEMORY_LINE_BYTES = 128,
};

#define LAUNCH_SECONDS 20e-6 /* assumed */

/* One CPE alone: a latency in cycles, and then bytes per cycle. Measured on the Pro, and assumed for the SW26010. */
#define DMA_GET_LATENCY 500.0
#define DMA_GET_RATE 17.8
#define DMA_PUT_LATENCY 245.0
#define DMA_PUT_RATE 18.8
#define RMA_LATENCY 115.0
#define RMA_RATE 25.6
#define BARRIER_LATENCY RMA_LATENCY /* assumed */

/* The tables below give the GB/s of a whole core group, for requests of 32, 64, ... 4096 bytes. The last column,
 * for large requests, is taken to hold from here on. */
#define LARGE_REQUEST_BYTES 65536.0 /* assumed */

#ifdef SWSIM_SW26010

enum {
  /* There is no data cache. Programs that ran on the chip leave 4 KB to the stack and the vendor's runtime. */
  LDM_BYTES_WITH_STACK = 64 * 1024,
  LDM_BYTES = 60 * 1024,
  VECTOR_BYTES = 32,
};

#define CHIP_NAME "sw26010"
#define CYCLES_PER_SECOND 1.45e9

/* Measured on a copy, and assumed for both directions and any alignment. */
#define GET_ALIGNED_GBS {1.3, 1.9, 3.0, 6.0, 8.8, 13, 15, 18, 20}
#define GET_UNALIGNED_GBS GET_ALIGNED_GBS
#define PUT_ALIGNED_GBS GET_ALIGNED_GBS
#define PUT_UNALIGNED_GBS GET_ALIGNED_GBS
/* By the size of one block of a strided request. The figure for 1024 bytes is assumed for 2048 and 4096. */
#define STRIDED_GBS {6.3, 12, 13, 18, 21, 23, 23, 23, 25}

#else

enum {
  /* Of 256 KB, the default data cache takes 32 and the vendor's runtime about 2. The stack shares the rest. */
  LDM_BYTES_WITH_STACK = 222 * 1024,
  LDM_BYTES = 220 * 1024,
  VECTOR_BYTES = 64,
};

#define CHIP_NAME "sw26010pro"
#define CYCLES_PER_SECOND 2.25e9

#define GET_ALIGNED_GBS {4.0, 8.0, 16, 22, 31, 37, 46, 48, 48}
#define GET_UNALIGNED_GBS {4.0, 8.0, 11, 18, 27, 34, 44, 47, 48}
#define PUT_ALIGNED_GBS {1.8, 3.5, 35, 34, 33, 33, 34, 34, 36}
#define PUT_UNALIGNED_GBS {1.8, 1.8, 2.7, 4.9, 8.8, 13, 16, 23, 34}

#endif

#endif
