#pragma once
#include "inline.h"

#ifdef _OPENMP
extern int polygen_omp_max_threads(void) __asm__("omp_get_max_threads");
extern int polygen_omp_level(void) __asm__("omp_get_active_level");
extern int polygen_omp_most_levels(void) __asm__("omp_get_max_active_levels");
extern int polygen_omp_num_threads(void) __asm__("omp_get_num_threads");
extern int polygen_omp_thread_num(void) __asm__("omp_get_thread_num") __attribute__((__const__));
POLYGEN_INLINE long polygen_thread(void) { return polygen_omp_thread_num(); }

/* A forked child has none of its parent's threads, and GCC's runtime would wait for them. So they are stopped before
   a fork, if these loops started them and the program keeps no data in them. Otherwise the child uses one thread. */
extern int polygen_at_fork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork");
extern char polygen_single_threaded __asm__("__libc_single_threaded") __attribute__((__weak__));
extern int polygen_omp_pause(int) __asm__("omp_pause_resource_all") __attribute__((__weak__));
extern int polygen_each_object(int (*)(void *, unsigned long, void *), void *) __asm__("dl_iterate_phdr");
static int polygen_started_threads, polygen_had_threads, polygen_lost_threads;
static int polygen_is_single_threaded(void) { return &polygen_single_threaded && polygen_single_threaded; }
static int polygen_lacks_thread_data(void *object, unsigned long bytes, void *unused)
{
  enum { tls_module = 6 }; /* the word of `struct dl_phdr_info` that is 0 without thread-local data */
  return (void)unused, bytes > 8 * tls_module && !((unsigned long *)object)[tls_module] ? 1 : -1;
}
static void polygen_before_fork(void)
{
  enum { softly = 1 };
  const int may_pause =
      polygen_started_threads && polygen_omp_pause && polygen_each_object(polygen_lacks_thread_data, 0) > 0;
  polygen_had_threads = !polygen_is_single_threaded() && !(may_pause && polygen_omp_pause(softly) == 0);
}
static void polygen_in_child(void) { polygen_lost_threads |= polygen_had_threads; }
__attribute__((__constructor__)) static void polygen_watch_forks(void)
{
  polygen_at_fork(polygen_before_fork, 0, polygen_in_child);
}

static void (*polygen_on_new_thread)(void); /* what a thread must do even if no nest gives it work */

/* Whether threads know their numbers. With serial stubs linked in, they would all take the same share of a loop. */
static int polygen_can_count_threads(int wanted)
{
  static int verdict; /* 0 until a team of several has run */
  if (!__atomic_load_n(&verdict, __ATOMIC_RELAXED)) {
    long members = 0, numbers = 0, sizes = 0;
    if (polygen_is_single_threaded())
      polygen_started_threads = 1;
#pragma omp parallel num_threads(wanted) reduction(+ : members, numbers, sizes)
    {
      if (polygen_on_new_thread)
        polygen_on_new_thread();
      members++;
      numbers += polygen_thread();
      sizes += polygen_omp_num_threads();
    }
    if (members > 1)
      __atomic_store_n(&verdict, numbers && sizes == members * members ? 1 : -1, __ATOMIC_RELAXED);
  }
  return __atomic_load_n(&verdict, __ATOMIC_RELAXED) > 0;
}

/* The number of threads for a nest: `wanted`, or OpenMP's default for 0, but 1 where threads would not work. */
POLYGEN_INLINE int polygen_threads(int wanted)
{
  const int most = wanted ? wanted : polygen_omp_max_threads();
  const int has_room = most > 1 && polygen_omp_level() < polygen_omp_most_levels(); /* for one more nested team */
  return has_room && !polygen_lost_threads && polygen_can_count_threads(most) ? most : 1;
}
#else
POLYGEN_INLINE long polygen_thread(void) { return 0; }
POLYGEN_INLINE int polygen_threads(int wanted) { return (void)wanted, 1; }
#endif
