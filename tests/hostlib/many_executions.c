/* Makes, runs and frees 10,000 executions on four threads. Prints the number of wrong results,
 * and the growth of the resident set in bytes after a first, smaller round. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int32_t type;
    uint32_t rank;
    const uint32_t *sizes;
    float scale;
    int32_t zero_point;
} Type;

int ANeuralNetworksModel_create(void **);
int ANeuralNetworksModel_addOperand(void *, const Type *);
int ANeuralNetworksModel_setOperandValue(void *, int32_t, const void *, size_t);
int ANeuralNetworksModel_addOperation(void *, int32_t, uint32_t, const uint32_t *, uint32_t,
                                      const uint32_t *);
int ANeuralNetworksModel_identifyInputsAndOutputs(void *, uint32_t, const uint32_t *, uint32_t,
                                                  const uint32_t *);
int ANeuralNetworksModel_finish(void *);
int ANeuralNetworksCompilation_create(void *, void **);
int ANeuralNetworksCompilation_finish(void *);
int ANeuralNetworksExecution_create(void *, void **);
int ANeuralNetworksExecution_setInput(void *, int32_t, const Type *, const void *, size_t);
int ANeuralNetworksExecution_setOutput(void *, int32_t, const Type *, void *, size_t);
int ANeuralNetworksExecution_compute(void *);
int ANeuralNetworksExecution_startCompute(void *, void **);
int ANeuralNetworksExecution_startComputeWithDependencies(void *, void **, uint32_t, uint64_t,
                                                          void **);
int ANeuralNetworksEvent_wait(void *);
int ANeuralNetworks_getDeviceCount(uint32_t *);
void ANeuralNetworksEvent_free(void *);
void ANeuralNetworksExecution_free(void *);
void ANeuralNetworksCompilation_free(void *);
void ANeuralNetworksModel_free(void *);

#define CALL(name, ...) \
    if (ANeuralNetworks##name(__VA_ARGS__)) fputs(#name " failed\n", stderr), exit(1)

enum { THREADS = 4, SIZE = 256 };

static void *model, *compilation;
static atomic_int wrong;

/* y = x * x */
static void compile(void) {
    const uint32_t size = SIZE, inputs[] = {0, 0, 1}, output = 2;
    const Type tensor = {3, 1, &size, 0, 0}, scalar = {1, 0, NULL, 0, 0};
    const int32_t no_activation = 0, mul = 18;
    CALL(Model_create, &model);
    CALL(Model_addOperand, model, &tensor);
    CALL(Model_addOperand, model, &scalar);
    CALL(Model_addOperand, model, &tensor);
    CALL(Model_setOperandValue, model, 1, &no_activation, sizeof no_activation);
    CALL(Model_addOperation, model, mul, 3, inputs, 1, &output);
    CALL(Model_identifyInputsAndOutputs, model, 1, inputs, 1, &output);
    CALL(Model_finish, model);
    CALL(Compilation_create, model, &compilation);
    CALL(Compilation_finish, compilation);
}

static void *first_call(void *unused) {
    uint32_t count;
    CALL(_getDeviceCount, &count);
    return unused;
}

static void *execute(void *count) {
    static atomic_int serial;
    for (intptr_t step = 0; step < (intptr_t)count; step++) {
        float x[SIZE], y[SIZE];
        void *execution, *event = NULL;
        for (int i = 0, first = serial++ % 3000; i < SIZE; i++) x[i] = first + i;
        CALL(Execution_create, compilation, &execution);
        CALL(Execution_setInput, execution, 0, NULL, x, sizeof x);
        CALL(Execution_setOutput, execution, 0, NULL, y, sizeof y);
        if (step % 4 == 1) {
            CALL(Execution_startCompute, execution, &event);
        } else if (step % 4 == 2) {
            CALL(Execution_startComputeWithDependencies, execution, NULL, 0, 0, &event);
        } else {
            CALL(Execution_compute, execution);
        }
        if (event) {
            CALL(Event_wait, event);
        }
        ANeuralNetworksEvent_free(event);
        ANeuralNetworksExecution_free(execution);
        for (int i = 0; i < SIZE; i++) wrong += y[i] != x[i] * x[i];
    }
    return NULL;
}

static void on_every_thread(void *(*work)(void *), intptr_t count) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)count);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static long resident_bytes(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void free_at_exit(void) {
    ANeuralNetworksCompilation_free(compilation);
    ANeuralNetworksModel_free(model);
}

int main(void) {
    /* The threads race to start Python, and the one that wins then ends. */
    on_every_thread(first_call, 0);
    compile();
    atexit(free_at_exit);
    on_every_thread(execute, 250);
    long before = resident_bytes();
    on_every_thread(execute, 10000 / THREADS);
    printf("%d %ld\n", wrong, resident_bytes() - before);
    return 0;
}
