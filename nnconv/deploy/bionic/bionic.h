/* The part of Android's C library that the loader and nnconv-run use, for a compiler that has no
 * Android headers. It stands in for each system header. The stub libraries that the runner is
 * linked against are made from the LIBC and LIBDL lines. */
#ifndef NNCONV_BIONIC_H
#define NNCONV_BIONIC_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define LIBC extern
#define LIBDL extern

typedef struct __sFILE FILE;
typedef intptr_t ssize_t;
struct timespec {
    long tv_sec, tv_nsec;
};

enum { ENOENT = 2, EEXIST = 17 };
enum { O_RDONLY = 0, O_CLOEXEC = 02000000, F_DUPFD_CLOEXEC = 1030, SEEK_END = 2 };
enum { PROT_READ = 1, MAP_SHARED = 1, RTLD_LAZY = 1, CLOCK_MONOTONIC = 1 };
#define MAP_FAILED ((void *)-1)
#define errno (*__errno())

/* On 32-bit Android the plain names take 32-bit offsets. */
#define lseek lseek64
#define mmap mmap64
#define pread pread64

LIBDL char *dlerror(void);
LIBDL void *dlopen(const char *, int);
LIBDL void *dlsym(void *, const char *);

LIBC FILE *stderr;
LIBC int *__errno(void);
LIBC _Noreturn void __libc_init(void *, void *, int (*)(int, char **), const void *);
LIBC void *calloc(size_t, size_t);
LIBC int clock_gettime(int, struct timespec *);
LIBC int close(int);
LIBC _Noreturn void exit(int);
LIBC int fclose(FILE *);
LIBC int fcntl(int, int, ...);
LIBC FILE *fopen(const char *, const char *);
LIBC int fprintf(FILE *, const char *, ...);
LIBC size_t fread(void *, size_t, size_t, FILE *);
LIBC void free(void *);
LIBC size_t fwrite(const void *, size_t, size_t, FILE *);
LIBC int64_t lseek64(int, int64_t, int);
LIBC int memcmp(const void *, const void *, size_t);
LIBC void *memcpy(void *, const void *, size_t);
LIBC void *memmove(void *, const void *, size_t);
LIBC void *memset(void *, int, size_t);
LIBC int mkdir(const char *, unsigned);
LIBC void *mmap64(void *, size_t, int, int, int, int64_t);
LIBC int munmap(void *, size_t);
LIBC int open(const char *, int, ...);
LIBC ssize_t pread64(int, void *, size_t, int64_t);
LIBC int printf(const char *, ...);
LIBC int remove(const char *);
LIBC int rename(const char *, const char *);
LIBC int snprintf(char *, size_t, const char *, ...);
LIBC int strcmp(const char *, const char *);
LIBC char *strerror(int);
LIBC size_t strlen(const char *);
LIBC double strtod(const char *, char **);
LIBC int vfprintf(FILE *, const char *, va_list);
LIBC int vsnprintf(char *, size_t, const char *, va_list);

/* A freestanding build would otherwise make a call of each four-byte copy. */
#define memcpy __builtin_memcpy

#endif
