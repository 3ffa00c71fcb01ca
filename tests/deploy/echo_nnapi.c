/* A stand-in for libneuralnetworks.so at API level 31 that builds for any CPU. It reads every byte
 * that it is given, prints each call if TRACE_NNAPI is set, and "computes" by copying each input to
 * the output of the same index. ECHO_LEVEL and ECHO_DEVICES change its level and how many devices
 * it has. */
#define _POSIX_C_SOURCE 200809L
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_ENDS = 16, BAD_DATA = 4 };

typedef struct {
    int number;
    void *data[2][MOST_ENDS];
    size_t size[2][MOST_ENDS];
} object;

typedef struct {
    int32_t code;
    uint32_t rank;
    const uint32_t *shape;
    float scale;
    int32_t zero_point;
} operand_type;

typedef struct {
    uint32_t axis, count;
    const float *scales;
} channel_scales;

static int trace(const char *function, const char *format, ...) {
    static int tracing = -1;
    if (tracing < 0) tracing = getenv("TRACE_NNAPI") != NULL;
    if (tracing) {
        va_list arguments;
        va_start(arguments, format);
        printf("%s ", function + strlen("ANeuralNetworks"));
        vprintf(format, arguments);
        printf("\n");
        va_end(arguments);
    }
    return 0;
}

static const char *const DEVICES[] = {"nnapi-reference", "npu", "gpu"};

static int setting(const char *variable, int otherwise) {
    return getenv(variable) ? atoi(getenv(variable)) : otherwise;
}

static unsigned digest(const void *data, size_t size) {
    unsigned sum = (unsigned)size;
    for (size_t index = 0; index < size; index++) sum = sum * 31 + ((const uint8_t *)data)[index];
    return sum;
}

static int create(object **result) {
    static int made;
    *result = calloc(1, sizeof(object));
    return (*result)->number = ++made;
}

static int bind(object *execution, int side, int32_t index, void *data, size_t size) {
    if (index >= MOST_ENDS) return BAD_DATA;
    execution->data[side][index] = data;
    execution->size[side][index] = size;
    return 0;
}

static int echo(object *execution) {
    for (int index = 0; index < MOST_ENDS; index++) {
        const size_t given = execution->size[0][index], room = execution->size[1][index];
        if (room) memset(execution->data[1][index], 0, room);
        if (room && given)
            memcpy(execution->data[1][index], execution->data[0][index],
                   given < room ? given : room);
    }
    return 0;
}

#define API(name) int ANeuralNetworks##name
#define TRACE(...) trace(__func__, __VA_ARGS__)
#define FINISH(kind) \
    API(kind##_finish)(object * self) { return TRACE("#%d", self->number); }
#define FREE(kind)                    \
    API(kind##_free)(object * self) { \
        TRACE("#%d", self->number);   \
        free(self);                   \
        return 0;                     \
    }
#define CREATE(kind)                                              \
    API(kind##_create)(object * parent, object * *self) {         \
        return TRACE("#%d of #%d", create(self), parent->number); \
    }
#define SETTER(name, type)                                                 \
    API(name)(object * self, type value) {                                 \
        return TRACE("#%d %llu", self->number, (unsigned long long)value); \
    }

/* clang-format off */
CREATE(Burst) CREATE(Compilation) CREATE(Execution)
FINISH(Compilation) FINISH(Model)
FREE(Burst) FREE(Compilation) FREE(Execution) FREE(Model)
SETTER(Compilation_setPreference, int32_t)
SETTER(Compilation_setPriority, int)
SETTER(Compilation_setTimeout, uint64_t)
SETTER(Execution_setLoopTimeout, uint64_t)
SETTER(Execution_setReusable, bool)
SETTER(Execution_setTimeout, uint64_t)
SETTER(Model_relaxComputationFloat32toFloat16, bool)
int64_t ANeuralNetworks_getRuntimeFeatureLevel(void) { return setting("ECHO_LEVEL", 31); }
API(_getDeviceCount)(uint32_t *count) { *count = (uint32_t)setting("ECHO_DEVICES", 1); return 0; }
API(_getDevice)(uint32_t index, const void **device) { *device = DEVICES[index]; return 0; }
API(Device_getName)(void *device, const char **name) { *name = device; return 0; }
API(Device_getVersion)(void *device, const char **version) { *version = "echo"; return !device; }
API(Device_getType)(void *device, int32_t *type) { *type = 2; return !device; }
API(Device_getFeatureLevel)(void *device, int64_t *level) { *level = 1000; return !device; }
/* clang-format on */

API(Memory_createFromFd)(size_t size, int protection, int file, size_t offset, object **memory) {
    void *mapping = mmap(NULL, size, protection, MAP_SHARED, file, (off_t)offset);
    if (mapping == MAP_FAILED) return BAD_DATA;
    TRACE("#%d %zu bytes at %zu", create(memory), size, offset);
    return bind(*memory, 0, 0, mapping, size);
}

API(Memory_free)(object *memory) {
    TRACE("#%d", memory->number);
    munmap(memory->data[0][0], memory->size[0][0]);
    free(memory);
    return 0;
}

API(Model_create)(object **model) { return TRACE("#%d", create(model)); }

API(Model_addOperand)(object *model, const operand_type *type) {
    return TRACE("#%d code %d shape %x scale %a zero %d", model->number, type->code,
                 digest(type->shape, type->rank * sizeof(uint32_t)), type->scale, type->zero_point);
}

API(Model_setOperandSymmPerChannelQuantParams)(object *model, int32_t index,
                                               const channel_scales *scales) {
    return TRACE("#%d %d axis %u %x", model->number, index, scales->axis,
                 digest(scales->scales, scales->count * sizeof(float)));
}

API(Model_setOperandValue)(object *model, int32_t index, const void *value, size_t size) {
    return TRACE("#%d %d %x", model->number, index, digest(value, size));
}

API(Model_setOperandValueFromMemory)(object *model, int32_t index, object *memory, size_t offset,
                                     size_t size) {
    if (offset + size > memory->size[0][0]) abort();
    return TRACE("#%d %d %x", model->number, index,
                 digest((char *)memory->data[0][0] + offset, size));
}

API(Model_setOperandValueFromModel)(object *model, int32_t index, object *body) {
    return TRACE("#%d %d #%d", model->number, index, body->number);
}

API(Model_addOperation)(object *model, int32_t code, uint32_t input_count, const uint32_t *inputs,
                        uint32_t output_count, const uint32_t *outputs) {
    return TRACE("#%d code %d %x %x", model->number, code,
                 digest(inputs, input_count * sizeof *inputs),
                 digest(outputs, output_count * sizeof *outputs));
}

API(Model_identifyInputsAndOutputs)(object *model, uint32_t input_count, const uint32_t *inputs,
                                    uint32_t output_count, const uint32_t *outputs) {
    return TRACE("#%d %x %x", model->number, digest(inputs, input_count * sizeof *inputs),
                 digest(outputs, output_count * sizeof *outputs));
}

/* It is for programs of one operation. */
API(Model_getSupportedOperationsForDevices)(object *model, void *devices, uint32_t count,
                                            bool *supported) {
    *supported = devices && count;
    return TRACE("#%d", model->number);
}

API(Compilation_createForDevices)(object *model, char **devices, uint32_t count, object **self) {
    return TRACE("#%d of #%d on %u: %s to %s", create(self), model->number, count, devices[0],
                 devices[count - 1]);
}

API(Compilation_setCaching)(object *self, const char *folder, const void *token) {
    return TRACE("#%d %s %x", self->number, folder, digest(token, 32));
}

API(Execution_setInput)(object *self, int32_t index, void *type, void *data, size_t size) {
    TRACE("#%d %d %zu", self->number, index, size);
    return type ? BAD_DATA : bind(self, 0, index, data, size);
}

API(Execution_setOutput)(object *self, int32_t index, void *type, void *data, size_t size) {
    TRACE("#%d %d %zu", self->number, index, size);
    return type ? BAD_DATA : bind(self, 1, index, data, size);
}

API(Execution_setMeasureTiming)(object *self, bool measure) {
    return TRACE("#%d %d", self->number, measure);
}

/* 1 ms on the hardware, and 2 in the driver. */
API(Execution_getDuration)(object *self, int32_t code, uint64_t *duration) {
    *duration = 1000000 * (uint64_t)(code + 1);
    return !self;
}

API(Execution_compute)(object *self) { return TRACE("#%d", self->number) + echo(self); }

API(Execution_burstCompute)(object *self, object *burst) {
    return TRACE("#%d #%d", self->number, burst->number) + echo(self);
}
