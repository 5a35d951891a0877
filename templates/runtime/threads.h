#ifdef _OPENMP
extern int polygen_omp_max_threads(void) __asm__("omp_get_max_threads");
extern int polygen_omp_num_threads(void) __asm__("omp_get_num_threads");
extern int polygen_omp_thread_num(void) __asm__("omp_get_thread_num") __attribute__((__const__));
POLYGEN_INLINE long polygen_thread(void) { return polygen_omp_thread_num(); }

/* A forked child has none of its parent's threads, and GCC's runtime would wait for them. */
extern int polygen_at_fork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork");
extern char polygen_is_single_threaded __asm__("__libc_single_threaded") __attribute__((__weak__));
static int polygen_had_threads, polygen_lost_threads;
static void polygen_before_fork(void) { polygen_had_threads = !&polygen_is_single_threaded || !polygen_is_single_threaded; }
static void polygen_in_child(void) { polygen_lost_threads |= polygen_had_threads; }
__attribute__((__constructor__)) static void polygen_watch_forks(void)
{
  polygen_at_fork(polygen_before_fork, 0, polygen_in_child);
}

/* Whether threads know their numbers. With serial stubs linked in, they would all take the same share of a loop. */
static int polygen_can_count_threads(int wanted)
{
  static int verdict; /* 0 until a team of several has run */
  if (!__atomic_load_n(&verdict, __ATOMIC_RELAXED)) {
    long members = 0, numbers = 0, sizes = 0;
#pragma omp parallel num_threads(wanted) reduction(+ : members, numbers, sizes)
    {
      members++;
      numbers += polygen_thread();
      sizes += polygen_omp_num_threads();
    }
    if (members > 1)
      __atomic_store_n(&verdict, numbers && sizes == members * members ? 1 : -1, __ATOMIC_RELAXED);
  }
  return __atomic_load_n(&verdict, __ATOMIC_RELAXED) > 0;
}

/* How many threads a nest may use, if it wants so many. 0 is for OpenMP's default. */
POLYGEN_INLINE int polygen_threads(int wanted)
{
  const int most = wanted ? wanted : polygen_omp_max_threads();
  return most > 1 && !polygen_lost_threads && polygen_can_count_threads(most) ? most : 1;
}
#else
POLYGEN_INLINE long polygen_thread(void) { return 0; }
POLYGEN_INLINE int polygen_threads(int wanted) { return (void)wanted, 1; }
#endif
