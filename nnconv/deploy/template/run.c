/* nnconv-run: run a .nnapi file on raw tensors, time it, or ask NNAPI's devices about it. */
#undef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "nnconv.h"

static const char USAGE[] =
    "usage: nnconv-run PROGRAM [INPUT.bin ...] [-o FOLDER] [options]\n"
    "       nnconv-run --devices [PROGRAM]\n"
    "\n"
    "Reads one raw file for each input, in the source model's order, element type and layout.\n"
    "\n"
    "  -o FOLDER            write the outputs there, as 0.bin, 1.bin and so on\n"
    "  --frames N           each file holds N tensors, for N runs in a row that keep state\n"
    "  --state FILE         start from the state in FILE, if it exists, and leave the last there\n"
    "  --time N             then time N more runs of the first frame, in milliseconds\n"
    "  --devices            list the devices, and the operations of PROGRAM that each refuses\n"
    "  --device NAME        run on this device alone\n"
    "  --library PATH       another NNAPI library, or a vendor's Support Library\n"
    "  --preference P       low-power, fast-single-answer or sustained-speed\n"
    "  --priority P         low, medium or high\n"
    "  --compile-timeout S, --timeout S, --loop-timeout S   in seconds\n"
    "  --cache-dir FOLDER   keep compiled models there\n"
    "  --relax-float16      let float32 be computed in float16\n"
    "  --no-burst           do not use a burst\n";

enum { FAILED = 1, WRONG_USAGE = 2, MOST_DEVICES = 64, LONGEST_PATH = 4096 };

typedef struct {
    const char *program, **inputs, *folder, *state;
    uint32_t input_count;
    size_t frames, timed_runs;
    bool list_devices;
    nnconv_options options;
} request;

static nnconv_error error;

__attribute__((format(printf, 2, 3), noreturn)) static void stop(int status, const char *format,
                                                                 ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "nnconv-run: ");
    vfprintf(stderr, format, arguments);
    fprintf(stderr, status == WRONG_USAGE ? "; see --help\n" : "\n");
    va_end(arguments);
    exit(status);
}

static void check(nnconv_status status) {
    if (status) stop(FAILED, "%s", error.message);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) stop(FAILED, "out of memory");
    return memory;
}

/* ---- Arguments ---- */

static double positive(const char *flag, const char *text) {
    char *end;
    const double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= 1e9))
        stop(WRONG_USAGE, "%s takes a positive number, not '%s'", flag, text);
    return value;
}

static size_t count_of(const char *flag, const char *text) {
    const double value = positive(flag, text);
    if (value != (double)(size_t)value) stop(WRONG_USAGE, "%s takes a whole number", flag);
    return (size_t)value;
}

static uint64_t nanoseconds(const char *flag, const char *seconds) {
    const double value = positive(flag, seconds) * 1e9;
    return value < 1 ? 1 : (uint64_t)value;
}

/* Counted from 1, as 0 is the default. */
static int choice(const char *flag, const char *text, const char *const names[3]) {
    for (int index = 0; index < 3; index++)
        if (!strcmp(text, names[index])) return index + 1;
    stop(WRONG_USAGE, "%s takes %s, %s or %s", flag, names[0], names[1], names[2]);
}

static bool set_switch(request *job, const char *flag) {
    if (!strcmp(flag, "--devices")) return job->list_devices = true;
    if (!strcmp(flag, "--relax-float16")) return job->options.relax_float16 = true;
    if (!strcmp(flag, "--no-burst")) return job->options.no_burst = true;
    if (strcmp(flag, "--help") && strcmp(flag, "-h")) return false;
    printf("%s", USAGE);
    exit(0);
}

static void set_option(request *job, const char *flag, const char *value) {
    static const char *const PREFERENCES[] = {"low-power", "fast-single-answer", "sustained-speed"};
    static const char *const PRIORITIES[] = {"low", "medium", "high"};
    nnconv_options *options = &job->options;
    if (!value || !*value) stop(WRONG_USAGE, "%s is unknown, or lacks its value", flag);
    else if (!strcmp(flag, "-o")) job->folder = value;
    else if (!strcmp(flag, "--frames")) job->frames = count_of(flag, value);
    else if (!strcmp(flag, "--state")) job->state = value;
    else if (!strcmp(flag, "--time")) job->timed_runs = count_of(flag, value);
    else if (!strcmp(flag, "--device")) options->device = value;
    else if (!strcmp(flag, "--library")) options->library = value;
    else if (!strcmp(flag, "--preference")) options->preference = choice(flag, value, PREFERENCES);
    else if (!strcmp(flag, "--priority")) options->priority = choice(flag, value, PRIORITIES);
    else if (!strcmp(flag, "--compile-timeout"))
        options->compile_timeout_ns = nanoseconds(flag, value);
    else if (!strcmp(flag, "--timeout")) options->timeout_ns = nanoseconds(flag, value);
    else if (!strcmp(flag, "--loop-timeout")) options->loop_timeout_ns = nanoseconds(flag, value);
    else if (!strcmp(flag, "--cache-dir")) options->cache_dir = value;
    else stop(WRONG_USAGE, "%s is unknown", flag);
}

static request parse_arguments(int count, char **arguments) {
    request job = {.frames = 1, .inputs = allocate((size_t)count, sizeof(char *))};
    for (int index = 1; index < count; index++) {
        const char *word = arguments[index];
        if (word[0] != '-' && !job.program) job.program = word;
        else if (word[0] != '-') job.inputs[job.input_count++] = word;
        else if (!set_switch(&job, word)) set_option(&job, word, arguments[++index]);
    }
    if (!job.list_devices && !job.program) stop(WRONG_USAGE, "name a program");
    if (!job.list_devices && !job.folder && !job.timed_runs)
        stop(WRONG_USAGE, "give -o, --time or --devices");
    job.options.measure_timing = job.timed_runs > 0;
    return job;
}

/* ---- Files ---- */

/* Whether the file holds exactly the bytes that the buffers take. */
static bool fill(const nnconv_buffer *buffers, uint32_t count, FILE *file) {
    bool whole = true;
    char surplus;
    for (uint32_t index = 0; index < count; index++)
        whole = whole &&
                fread(buffers[index].data, 1, buffers[index].size, file) == buffers[index].size;
    whole = whole && !fread(&surplus, 1, 1, file);
    fclose(file);
    return whole;
}

/* An earlier file is replaced only by a complete one. */
static void write_file(const char *path, const nnconv_buffer *buffers, uint32_t count) {
    char draft[LONGEST_PATH + 8];
    snprintf(draft, sizeof draft, "%s.part", path);
    FILE *file = fopen(draft, "wb");
    bool whole = file != NULL;
    for (uint32_t index = 0; index < count; index++)
        whole = whole &&
                fwrite(buffers[index].data, 1, buffers[index].size, file) == buffers[index].size;
    if (file && fclose(file)) whole = false;
    if (whole && !rename(draft, path)) return;
    const int cause = errno;
    remove(draft);
    stop(FAILED, "cannot write %s: %s", path, strerror(cause));
}

static void write_outputs(const char *folder, const nnconv_buffer *outputs, uint32_t count) {
    char path[LONGEST_PATH];
    const size_t length = strlen(folder);
    if (length + 16 > sizeof path) stop(FAILED, "the name of the folder is too long");
    for (size_t end = 1; end <= length; end++) {
        if (end < length && folder[end] != '/') continue;
        snprintf(path, end + 1, "%s", folder);
        if (mkdir(path, 0777) && errno != EEXIST && end == length)
            stop(FAILED, "cannot create %s: %s", path, strerror(errno));
    }
    for (uint32_t index = 0; index < count; index++) {
        snprintf(path, sizeof path, "%s/%u.bin", folder, (unsigned)index);
        write_file(path, &outputs[index], 1);
    }
}

/* ---- Running ---- */

/* The buffers of all inputs or all outputs, each with every frame, and views of one frame. */
typedef struct {
    uint32_t count;
    nnconv_buffer *whole, *frame;
} side;

static side allocate_side(const nnconv_program *program, uint32_t count, size_t frames,
                          const nnconv_port *(*port)(const nnconv_program *, uint32_t)) {
    const side ports = {count, allocate(count, sizeof(nnconv_buffer)),
                        allocate(count, sizeof(nnconv_buffer))};
    for (uint32_t index = 0; index < count; index++) {
        const size_t size = ports.frame[index].size = port(program, index)->size;
        ports.whole[index] = (nnconv_buffer){allocate(frames, size), frames * size};
    }
    return ports;
}

static const nnconv_buffer *frame_of(const side *ports, size_t frame) {
    for (uint32_t index = 0; index < ports->count; index++)
        ports->frame[index].data =
            (char *)ports->whole[index].data + frame * ports->frame[index].size;
    return ports->frame;
}

static void free_side(const side *ports) {
    for (uint32_t index = 0; index < ports->count; index++) free(ports->whole[index].data);
    free(ports->whole);
    free(ports->frame);
}

static void read_inputs(const request *job, const nnconv_program *program, const side *inputs) {
    if (job->input_count != inputs->count)
        stop(FAILED, "the program takes %u input files, but got %u", (unsigned)inputs->count,
             (unsigned)job->input_count);
    for (uint32_t index = 0; index < inputs->count; index++) {
        FILE *file = fopen(job->inputs[index], "rb");
        if (!file) stop(FAILED, "cannot read %s: %s", job->inputs[index], strerror(errno));
        if (!fill(&inputs->whole[index], 1, file))
            stop(FAILED, "%s must have exactly %zu bytes, for input '%s'", job->inputs[index],
                 inputs->whole[index].size, nnconv_input(program, index)->name);
    }
}

static nnconv_buffer *states_of(nnconv_session *session, uint32_t *count) {
    for (*count = 0; nnconv_state(session, *count);) ++*count;
    nnconv_buffer *states = allocate(*count, sizeof(nnconv_buffer));
    for (uint32_t index = 0; index < *count; index++) states[index] = *nnconv_state(session, index);
    return states;
}

static void read_state(const char *path, const nnconv_buffer *states, uint32_t count) {
    FILE *file = fopen(path, "rb");
    if (!file && errno != ENOENT) stop(FAILED, "cannot read %s: %s", path, strerror(errno));
    if (file && !fill(states, count, file)) stop(FAILED, "%s is not this program's state", path);
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void print_duration(uint64_t duration) {
    if (duration == NNCONV_NOT_MEASURED) printf("\t-");
    else printf("\t%.4f", (double)duration / 1e6);
}

/* Prints the whole call's time, then the runtime's own: on the hardware, and in the driver. */
static void timed_run(const char *label, nnconv_session *session, const nnconv_buffer *inputs,
                      const nnconv_buffer *outputs) {
    const double start = milliseconds();
    check(nnconv_run(session, inputs, outputs, &error));
    if (!label) return;
    printf("%s\t%.4f", label, milliseconds() - start);
    print_duration(nnconv_last_timing(session).on_hardware_ns);
    print_duration(nnconv_last_timing(session).in_driver_ns);
    printf("\n");
}

static void print_ignored(nnconv_session *session) {
    const char *name;
    for (uint32_t index = 0; (name = nnconv_ignored_option(session, index)); index++)
        fprintf(stderr, "nnconv-run: %s is ignored: this NNAPI is too old for it\n", name);
}

static void run(const request *job, const nnconv_program *program) {
    const side inputs =
        allocate_side(program, nnconv_input_count(program), job->frames, nnconv_input);
    const side outputs =
        allocate_side(program, nnconv_output_count(program), job->frames, nnconv_output);
    nnconv_session *session;
    uint32_t state_count;
    read_inputs(job, program, &inputs);
    const double start = milliseconds();
    check(nnconv_session_create(program, &job->options, &session, &error));
    if (job->timed_runs) printf("compile\t%.4f\n", milliseconds() - start);
    print_ignored(session);
    nnconv_buffer *states = states_of(session, &state_count);
    if (job->state) read_state(job->state, states, state_count);
    for (size_t frame = 0; frame < job->frames; frame++)
        timed_run(job->timed_runs ? "warm-up" : NULL, session, frame_of(&inputs, frame),
                  frame_of(&outputs, frame));
    if (job->folder) write_outputs(job->folder, outputs.whole, outputs.count);
    if (job->state) write_file(job->state, states, state_count);
    for (size_t left = job->timed_runs; left; left--)
        timed_run("run", session, frame_of(&inputs, 0), frame_of(&outputs, 0));
    nnconv_session_free(session);
    free(states);
    free_side(&inputs);
    free_side(&outputs);
}

/* ---- Devices ---- */

static void print_refused(const nnconv_program *program, const nnconv_options *options) {
    const uint32_t count = nnconv_operation_count(program);
    bool *supported = allocate(count, sizeof(bool));
    uint32_t taken = 0;
    check(nnconv_supported_operations(program, options, supported, &error));
    for (uint32_t index = 0; index < count; index++) taken += supported[index];
    printf("supports\t%s\t%u of %u operations\n", options->device, (unsigned)taken,
           (unsigned)count);
    for (uint32_t index = 0; index < count; index++)
        if (!supported[index]) printf("refuses\t%s\t%u\n", options->device, (unsigned)index);
    free(supported);
}

static void list_devices(nnconv_options options, const nnconv_program *program) {
    static const char *const TYPES[] = {"unknown", "other", "cpu", "gpu", "accelerator"};
    nnconv_device devices[MOST_DEVICES];
    const char *only = options.device;
    uint32_t count;
    check(nnconv_list_devices(&options, devices, MOST_DEVICES, &count, &error));
    for (uint32_t index = 0; index < count && index < MOST_DEVICES; index++) {
        const nnconv_device *device = &devices[index];
        if (only && strcmp(only, device->name)) continue;
        printf("device\t%s\t%s\t%lld\t%s\n", device->name,
               TYPES[(uint32_t)device->type <= 4 ? device->type : 0],
               (long long)device->feature_level, device->version);
        options.device = device->name;
        if (program) print_refused(program, &options);
        if (only) return;
    }
    if (only) stop(FAILED, "there is no device '%s'", only);
}

int main(int count, char **arguments) {
    const request job = parse_arguments(count, arguments);
    nnconv_program *program = NULL;
    if (job.program) check(nnconv_open_path(job.program, &program, &error));
    if (job.list_devices) list_devices(job.options, program);
    else run(&job, program);
    nnconv_close(program);
    free(job.inputs);
    return 0;
}
