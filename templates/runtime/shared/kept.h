#pragma once

/* An array that stays on a GPU from one run of a nest to the next. Meanwhile the host's copy is out of date. */
struct polygen_kept {
  char *host;
  long bytes;
  int is_mirrored; /* Whether each run copies it back all the same, for checking. */
  /* The nest sets the rest. The functions may be called unless `device` is null. */
  char *device;
  struct polygen_kept *next; /* The next array that is on the device. */
  void (*copy)(const struct polygen_kept *, int to_host, long first, long width, long pitch, long rows);
  void (*leave)(struct polygen_kept *, int copy_back);
};
