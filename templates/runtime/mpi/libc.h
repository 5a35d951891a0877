#pragma once
#include "api.h"

/* The C library, without its headers, whose names could meet the program's. If the user's file defines one of these
 * symbols itself, the linker would pick that definition, so polygen replaces its line by a call of `next_symbol`. */
extern int polygen_c___cxa_atexit(void (*)(void *, int), void *, void *) __asm__("__cxa_atexit");
extern int *polygen_c___errno_location(void) __asm__("__errno_location");
extern void polygen_c__exit(int) __asm__("_exit");
extern void *polygen_c_calloc(unsigned long, unsigned long) __asm__("calloc");
extern int polygen_c_close(int) __asm__("close");
extern int polygen_c_dprintf(int, const char *, ...) __asm__("dprintf");
extern int polygen_c_dup2(int, int) __asm__("dup2");
extern int polygen_c_fclose(void *) __asm__("fclose");
extern int polygen_c_fcntl(int, int, ...) __asm__("fcntl");
extern int polygen_c_fflush(void *) __asm__("fflush");
extern void *polygen_c_fopen(const char *, const char *) __asm__("fopen");
extern int polygen_c_fprintf(void *, const char *, ...) __asm__("fprintf");
extern void polygen_c_free(void *) __asm__("free");
extern char *polygen_c_getenv(const char *) __asm__("getenv");
extern int polygen_c_getpid(void) __asm__("getpid");
extern long polygen_c_lseek(int, long, int) __asm__("lseek");
extern int polygen_c_omp_get_level(void) __asm__("omp_get_level");
extern int polygen_c_omp_in_parallel(void) __asm__("omp_in_parallel");
extern int polygen_c_pipe(int *) __asm__("pipe");
extern int polygen_c_poll(void *, unsigned long, int) __asm__("poll");
extern unsigned long polygen_c_pthread_self(void) __asm__("pthread_self");
extern void polygen_c_qsort(void *, unsigned long, unsigned long, int (*)(const void *, const void *)) __asm__("qsort");
extern long polygen_c_read(int, void *, unsigned long) __asm__("read");
extern void *polygen_c_realloc(void *, unsigned long) __asm__("realloc");
extern int polygen_c_sched_yield(void) __asm__("sched_yield");
extern int polygen_c_setenv(const char *, const char *, int) __asm__("setenv");
extern int polygen_c_sighold(int) __asm__("sighold");
extern int polygen_c_sigismember(const void *, int) __asm__("sigismember");
extern int polygen_c_sigprocmask(int, const void *, void *) __asm__("sigprocmask");
extern int polygen_c_sigrelse(int) __asm__("sigrelse");
extern int polygen_c_snprintf(char *, unsigned long, const char *, ...) __asm__("snprintf");
extern double polygen_c_strtod(const char *, char **) __asm__("strtod");
extern int polygen_c_unsetenv(const char *) __asm__("unsetenv");
extern int polygen_c_vsnprintf(char *, unsigned long, const char *, __builtin_va_list) __asm__("vsnprintf");
extern long polygen_c_write(int, const void *, unsigned long) __asm__("write");
extern int polygen_c_PMPI_Finalize(void) __asm__("PMPI_Finalize");
extern int polygen_c_PMPI_Init(int *, char ***) __asm__("PMPI_Init");
extern int polygen_c_PMPI_Init_thread(int *, char ***, int, int *) __asm__("PMPI_Init_thread");

/* A program may be linked without the libraries that have these. */
extern int polygen_c___register_atfork(void (*)(void), void (*)(void), void (*)(void), void *)
    __asm__("__register_atfork") POLYGEN_WEAK;
extern int polygen_c_feclearexcept(int) __asm__("feclearexcept") POLYGEN_WEAK;
extern int polygen_c_fegetenv(void *) __asm__("fegetenv") POLYGEN_WEAK;
extern int polygen_c_fegetexceptflag(void *, int) __asm__("fegetexceptflag") POLYGEN_WEAK;
extern int polygen_c_fegetround(void) __asm__("fegetround") POLYGEN_WEAK;
extern int polygen_c_feraiseexcept(int) __asm__("feraiseexcept") POLYGEN_WEAK;
extern int polygen_c_fetestexcept(int) __asm__("fetestexcept") POLYGEN_WEAK;
extern int polygen_c_fesetenv(const void *) __asm__("fesetenv") POLYGEN_WEAK;
extern int polygen_c_fesetexceptflag(const void *, int) __asm__("fesetexceptflag") POLYGEN_WEAK;
extern int polygen_c_pthread_key_create(unsigned *, void (*)(void *)) __asm__("pthread_key_create") POLYGEN_WEAK;
extern int polygen_c_pthread_setspecific(unsigned, const void *) __asm__("pthread_setspecific") POLYGEN_WEAK;
extern int polygen_c_pthread_create(unsigned long *, const void *, void *(*)(void *), void *)
    __asm__("pthread_create") POLYGEN_WEAK;

typedef void (*polygen_function)(void);
extern polygen_function polygen_c_dlsym(void *, const char *) __asm__("dlsym") POLYGEN_WEAK;

/* Return the definition of a symbol that comes after the program's own, as RTLD_NEXT finds it. */
POLYGEN_API polygen_function polygen_next_symbol(const char *name, polygen_function otherwise)
{
  const polygen_function found = polygen_c_dlsym ? polygen_c_dlsym((void *)-1L, name) : 0;
  return found ? found : otherwise;
}
