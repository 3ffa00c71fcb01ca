/* The fixed part of the host library: it reaches Python, and has Python fill `entries`.
 * The generated part defines PYTHON, LIBPYTHON, BOOTSTRAP and ENTRY_COUNT before this text. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <wchar.h>

#define EXPORT __attribute__((visibility("default")))

typedef void (*Entry)(void);

static Entry entries[ENTRY_COUNT];
static atomic_bool installed;
static pthread_once_t started = PTHREAD_ONCE_INIT;
static int (*python_is_running)(void);

/* Python's functions are looked up, not linked, so that a running Python is joined whatever
 * its version and whether or not it is a shared library. */
#define PY(result, name, ...) ((result (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static void complain(const char *problem, const char *detail) {
    fprintf(stderr, "libneuralnetworks (nnconv): %s%s\n", problem, detail);
}

static bool load_python(void) {
    if (dlsym(RTLD_DEFAULT, "Py_IsInitialized")) return true;
    if (!LIBPYTHON[0]) {
        complain("only a Python process can use this library, for want of a shared libpython "
                 "beside ", PYTHON);
        return false;
    }
    /* Extension modules such as numpy's take Python's symbols from the global scope. */
    if (dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)) return true;
    complain("cannot load Python: ", dlerror());
    return false;
}

static void start_python(void) {
    if (!load_python()) return;
    int (*is_running)(void) = PY(int, Py_IsInitialized, void);
    if (!is_running()) {
        /* Python would end the process if it could not find its own files. */
        if (access(PYTHON, X_OK)) {
            complain("run `nnconv hostlib` again, because this Python is gone: ", PYTHON);
            return;
        }
        /* The program's name is how Python finds the virtual environment. */
        wchar_t *program = PY(wchar_t *, Py_DecodeLocale, const char *, size_t *)(PYTHON, NULL);
        PY(void, Py_SetProgramName, const wchar_t *)(program);
        PY(void, Py_InitializeEx, int)(0);
        PY(void *, PyEval_SaveThread, void)();
    }
    python_is_running = is_running;
}

/* Not under pthread_once: an import gives up the GIL, and a thread that then took it and waited
 * for the once would never give it back. Python lets the first of several installers win. */
static void install(void) {
    char script[sizeof BOOTSTRAP + 64];
    snprintf(script, sizeof script, "%s, {'entries': %ju})", BOOTSTRAP,
             (uintmax_t)(uintptr_t)entries);
    int gil = PY(int, PyGILState_Ensure, void)();
    int failed = PY(int, PyRun_SimpleStringFlags, const char *, void *)(script, NULL);
    PY(void, PyGILState_Release, int)(gil);
    if (failed) complain("cannot start the bundled executor in ", PYTHON);
    else atomic_store(&installed, true);
}

/* Null if Python cannot start, or has already ended, as for a destructor that runs at exit. */
static Entry entry(size_t index) {
    pthread_once(&started, start_python);
    if (!python_is_running || !python_is_running()) return NULL;
    if (!atomic_load(&installed)) install();
    return atomic_load(&installed) ? entries[index] : NULL;
}
