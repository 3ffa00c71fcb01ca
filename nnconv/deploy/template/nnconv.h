/* Load and run .nnapi files on Android's Neural Networks API. C99; needs libc and libdl.
 *
 * A program may be shared between threads. A session is for one thread at a time.
 * Every `error` may be NULL, and so may every `options`.
 */
#ifndef NNCONV_H
#define NNCONV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    NNCONV_OK,
    NNCONV_BAD_PROGRAM,  /* The file is cut, altered, newer than this loader, or no program. */
    NNCONV_BAD_INPUT,    /* An input, buffer or option is wrong, or a value or size does not fit. */
    NNCONV_UNAVAILABLE,  /* NNAPI, the device or a function is missing, or its level is too low. */
    NNCONV_NNAPI_FAILED, /* An NNAPI call failed; `nnapi_result` has its result code. */
    NNCONV_SYSTEM_FAILED /* A file cannot be read, or memory ran out. */
} nnconv_status;

/* Filled in only by a call that fails. */
typedef struct {
    nnconv_status status;
    int nnapi_result;
    char message[512];
} nnconv_error;

/* ---- Programs ---- */

typedef struct nnconv_program nnconv_program;

typedef enum {
    NNCONV_BOOL,
    NNCONV_INT8,
    NNCONV_UINT8,
    NNCONV_INT16,
    NNCONV_UINT16,
    NNCONV_INT32,
    NNCONV_UINT32,
    NNCONV_INT64,
    NNCONV_UINT64,
    NNCONV_FLOAT16,
    NNCONV_FLOAT32,
    NNCONV_FLOAT64
} nnconv_type;

/* An input or output as the source model has it: row-major, in native byte order. */
typedef struct {
    const char *name; /* UTF-8 */
    nnconv_type type;
    uint32_t rank;
    const uint32_t *shape;
    size_t size; /* in bytes */
    float scale; /* 0 unless it is quantized */
    int32_t zero_point;
    uint64_t varying_axes; /* Bit n: `shape[n]` is only a bound; see nnconv_last_output. */
} nnconv_port;

nnconv_status nnconv_open_path(const char *path, nnconv_program **program, nnconv_error *error);

/* For an uncompressed asset. The caller may close `descriptor` at once. */
nnconv_status nnconv_open_descriptor(int descriptor, int64_t offset, int64_t length,
                                     nnconv_program **program, nnconv_error *error);

/* For a compressed asset. `data` must stay, unchanged, until the program is closed. It is copied
 * only if it is not 4-byte aligned. */
nnconv_status nnconv_open_memory(const void *data, size_t size, nnconv_program **program,
                                 nnconv_error *error);

/* Free its sessions first. */
void nnconv_close(nnconv_program *program);

/* The entry points share the weights and the state. Each stands in for the program in any function
 * but nnconv_close, and lasts as long. The program itself is the first. NULL past the last one. */
const nnconv_program *nnconv_entry(const nnconv_program *program, uint32_t index);
const char *nnconv_entry_name(const nnconv_program *entry);
nnconv_status nnconv_find_entry(const nnconv_program *program, const char *name,
                                const nnconv_program **entry, nnconv_error *error);

uint32_t nnconv_input_count(const nnconv_program *program);
uint32_t nnconv_output_count(const nnconv_program *program);

/* NULL past the last one. */
const nnconv_port *nnconv_input(const nnconv_program *program, uint32_t index);
const nnconv_port *nnconv_output(const nnconv_program *program, uint32_t index);

/* The hidden inputs that a session fills with noise. NULL past the last one. */
const nnconv_port *nnconv_noise(const nnconv_program *program, uint32_t index);

/* The states of all entries, as the source model has them. NULL past the last one. */
const nnconv_port *nnconv_state_port(const nnconv_program *program, uint32_t index);

/* The lowest Android API level that runs it. */
int nnconv_api_level(const nnconv_program *program);

/* A file that travels with the program, such as "labels.txt"; NULL if there is none. */
const void *nnconv_metadata(const nnconv_program *program, const char *name, size_t *size);

/* ---- Sessions ---- */

typedef struct nnconv_session nnconv_session;

typedef enum {
    NNCONV_DEFAULT_PREFERENCE,
    NNCONV_LOW_POWER,
    NNCONV_FAST_SINGLE_ANSWER,
    NNCONV_SUSTAINED_SPEED
} nnconv_preference;

typedef enum {
    NNCONV_DEFAULT_PRIORITY,
    NNCONV_LOW_PRIORITY,
    NNCONV_MEDIUM_PRIORITY,
    NNCONV_HIGH_PRIORITY
} nnconv_priority;

/* All zeros are the defaults. An option that the runtime is too old for is left out, except
 * the devices; nnconv_ignored_option names it. Timeouts and timing need one device: a named one,
 * or the only one. */
typedef struct {
    const char *library; /* Another NNAPI library, or a vendor's Support Library. */
    const char *device;  /* This device alone, with no fallback to the CPU. API level 29. */
    nnconv_preference preference;
    nnconv_priority priority;    /* API level 30. */
    uint64_t compile_timeout_ns; /* API level 30. */
    uint64_t timeout_ns;         /* Of each run. API level 30. */
    uint64_t loop_timeout_ns;    /* Of each WHILE loop. API level 30. */
    const char *cache_dir;       /* An existing folder for compiled models. API level 29. */
    bool relax_float16;          /* Let float32 be computed in float16. API level 28. */
    bool no_burst;               /* Bursts are used where the runtime has them. */
    bool measure_timing;         /* For nnconv_last_timing. API level 29. */
    const char *const *devices;  /* These too, such as an NPU and the CPU; NULL ends the list. */
    uint64_t seed;               /* Of the noise. */
} nnconv_options;

typedef struct {
    void *data;
    size_t size; /* Must equal its port's. */
} nnconv_buffer;

/* A program's only entry is compiled at once, and one of several on first use. */
nnconv_status nnconv_session_create(const nnconv_program *program, const nnconv_options *options,
                                    nnconv_session **session, nnconv_error *error);
void nnconv_session_free(nnconv_session *session);

/* Compile an entry now, so that its first run need not. */
nnconv_status nnconv_compile(nnconv_session *session, const nnconv_program *entry,
                             nnconv_error *error);

/* The name of an option that was set and left out, such as "priority"; NULL past the last. */
const char *nnconv_ignored_option(nnconv_session *session, uint32_t index);

/* Runs the entry that the session was created with. Takes a buffer for each input and each output,
 * in the source's order, at any alignment. The inputs are only read. A run that fails leaves the
 * state as it was.
 *
 * NNAPI works in the buffers themselves where their bytes need no conversion, if they are aligned
 * for their type and stay at one address from run to run. */
nnconv_status nnconv_run(nnconv_session *session, const nnconv_buffer *inputs,
                         const nnconv_buffer *outputs, nnconv_error *error);

/* `noise` is NULL, or has a buffer for each nnconv_noise; one whose `data` is NULL is drawn. */
nnconv_status nnconv_run_entry(nnconv_session *session, const nnconv_program *entry,
                               const nnconv_buffer *inputs, const nnconv_buffer *noise,
                               const nnconv_buffer *outputs, nnconv_error *error);

/* An output with the shape and size that the last run gave it. Its values are at the start of its
 * buffer, without gaps. NULL past the last one, and unless that run succeeded. */
const nnconv_port *nnconv_last_output(const nnconv_session *session, uint32_t index);

/* Go back to the initial state, and to the start of the noise. */
void nnconv_reset(nnconv_session *session);

/* Both take a buffer for each nnconv_state_port, and skip one whose `data` is NULL. If one is
 * wrong, nnconv_set_state changes none. */
nnconv_status nnconv_get_state(nnconv_session *session, const nnconv_buffer *states,
                               nnconv_error *error);
nnconv_status nnconv_set_state(nnconv_session *session, const nnconv_buffer *states,
                               nnconv_error *error);

/* The memory of a state as NNAPI reads it; NULL past the last. It then stays at this address, which
 * costs each run a copy of that state. */
const nnconv_buffer *nnconv_state(nnconv_session *session, uint32_t index);

#define NNCONV_NOT_MEASURED UINT64_MAX

typedef struct {
    uint64_t on_hardware_ns;
    uint64_t in_driver_ns;
} nnconv_timing;

nnconv_timing nnconv_last_timing(const nnconv_session *session);

/* ---- Devices ---- */

typedef struct {
    const char *name;
    const char *version;
    int32_t type; /* NNAPI's DeviceTypeCode */
    int64_t feature_level;
} nnconv_device;

/* Fills in at most `capacity` devices; `count` gets the number that there are, or 0 below API
 * level 29, where NNAPI does not name them. */
nnconv_status nnconv_list_devices(const nnconv_options *options, nnconv_device *devices,
                                  uint32_t capacity, uint32_t *count, nnconv_error *error);

/* An IF or a WHILE counts as one. */
uint32_t nnconv_operation_count(const nnconv_program *program);

/* Whether a device of `options`, or else any device, takes each operation. API level 29. */
nnconv_status nnconv_supported_operations(const nnconv_program *program,
                                          const nnconv_options *options, bool *supported,
                                          nnconv_error *error);

#ifdef __cplusplus
}
#endif

#endif
