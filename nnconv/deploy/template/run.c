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
    "For each output of varying size, prints \"shape\", its number and its sizes.\n"
    "\n"
    "  -o FOLDER            write the outputs there, as 0.bin, 1.bin and so on\n"
    "  --entry NAME         run this entry point, and not the first\n"
    "  --seed N             the seed of random operators' noise\n"
    "  --noise FILE         feed the next hidden input of noise from FILE, as an input\n"
    "  --frames N           each file holds N tensors, for N runs in a row that keep state\n"
    "  --state FILE         start from the state in FILE, if it exists, and leave the last there\n"
    "  --time N             then time N more runs of the first frame, in milliseconds\n"
    "  --devices            list the devices, and the operations of PROGRAM that each refuses\n"
    "  --device NAME        run on this device alone; repeat it to allow several\n"
    "  --library PATH       another NNAPI library, or a vendor's Support Library\n"
    "  --preference P       low-power, fast-single-answer or sustained-speed\n"
    "  --priority P         low, medium or high\n"
    "  --compile-timeout S, --timeout S, --loop-timeout S   in seconds\n"
    "  --cache-dir FOLDER   keep compiled models there\n"
    "  --relax-float16      let float32 be computed in float16\n"
    "  --no-burst           do not use a burst\n";

enum { FAILED = 1, WRONG_USAGE = 2, MOST_DEVICES = 64, LONGEST_PATH = 4096 };

typedef struct {
    const char *program, *entry, **inputs, **noise, **devices, *folder, *state;
    uint32_t input_count, noise_count, device_count;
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

static uint64_t seed_of(const char *text) {
    uint64_t seed = 0;
    for (const char *digit = text; *digit; digit++) {
        const unsigned value = (unsigned)(*digit - '0');
        if (value > 9 || seed > (UINT64_MAX - value) / 10)
            stop(WRONG_USAGE, "--seed takes a whole number below 2^64, not '%s'", text);
        seed = seed * 10 + value;
    }
    return seed;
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
    else if (!strcmp(flag, "--device")) job->devices[job->device_count++] = value;
    else if (!strcmp(flag, "--entry")) job->entry = value;
    else if (!strcmp(flag, "--seed")) options->seed = seed_of(value);
    else if (!strcmp(flag, "--noise")) job->noise[job->noise_count++] = value;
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
    request job = {.frames = 1};
    job.inputs = allocate((size_t)count, sizeof(char *));
    job.noise = allocate((size_t)count, sizeof(char *));
    job.options.devices = job.devices = allocate((size_t)count, sizeof(char *));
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

/* The buffers of all ports of one kind, each with every frame, and views of one frame. */
typedef struct {
    uint32_t count;
    nnconv_buffer *whole, *frame;
} side;

typedef const nnconv_port *port_getter(const nnconv_program *, uint32_t);

static side allocate_side(const nnconv_program *program, port_getter *port, size_t frames) {
    uint32_t count = 0;
    while (port(program, count)) count++;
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

static void read_inputs(const char *const *paths, const nnconv_program *program, port_getter *port,
                        const side *inputs) {
    for (uint32_t index = 0; index < inputs->count; index++) {
        FILE *file = fopen(paths[index], "rb");
        if (!file) stop(FAILED, "cannot read %s: %s", paths[index], strerror(errno));
        if (!fill(&inputs->whole[index], 1, file))
            stop(FAILED, "%s must have exactly %zu bytes, for input '%s'", paths[index],
                 inputs->whole[index].size, port(program, index)->name);
    }
}

static void read_state(const char *path, nnconv_session *session, const side *states) {
    FILE *file = fopen(path, "rb");
    if (!file && errno == ENOENT) return;
    if (!file) stop(FAILED, "cannot read %s: %s", path, strerror(errno));
    if (!fill(states->whole, states->count, file))
        stop(FAILED, "%s is not this program's state", path);
    check(nnconv_set_state(session, states->whole, &error));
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

/* All that the runs of one entry need. */
typedef struct {
    const nnconv_program *entry;
    nnconv_session *session;
    side inputs, noise, outputs;
} stream;

/* Prints the whole call's time, then the runtime's own: on the hardware, and in the driver. */
static void timed_run(const char *label, const stream *runs, size_t frame) {
    nnconv_session *session = runs->session;
    const nnconv_buffer *inputs = frame_of(&runs->inputs, frame);
    const nnconv_buffer *noise = runs->noise.count ? frame_of(&runs->noise, frame) : NULL;
    const double start = milliseconds();
    check(nnconv_run_entry(session, runs->entry, inputs, noise, runs->outputs.frame, &error));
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

/* Adds the last run's outputs to those before, each at the size that the run gave it. */
static void keep_outputs(const stream *runs) {
    for (uint32_t index = 0; index < runs->outputs.count; index++) {
        const nnconv_port *port = nnconv_last_output(runs->session, index);
        nnconv_buffer *kept = &runs->outputs.whole[index];
        memcpy((char *)kept->data + kept->size, runs->outputs.frame[index].data, port->size);
        kept->size += port->size;
        if (!port->varying_axes) continue;
        printf("shape\t%u", (unsigned)index);
        for (uint32_t axis = 0; axis < port->rank; axis++)
            printf("\t%u", (unsigned)port->shape[axis]);
        printf("\n");
    }
}

static stream read_stream(const request *job, const nnconv_program *entry) {
    stream runs = {entry,
                   NULL,
                   allocate_side(entry, nnconv_input, job->frames),
                   {0, NULL, NULL},
                   allocate_side(entry, nnconv_output, job->frames)};
    if (job->noise_count) runs.noise = allocate_side(entry, nnconv_noise, job->frames);
    if (job->input_count != runs.inputs.count)
        stop(FAILED, "the program takes %u input files, but got %u", (unsigned)runs.inputs.count,
             (unsigned)job->input_count);
    if (job->noise_count != runs.noise.count)
        stop(FAILED, "the program takes %u files of noise or none, but got %u",
             (unsigned)runs.noise.count, (unsigned)job->noise_count);
    read_inputs(job->inputs, entry, nnconv_input, &runs.inputs);
    read_inputs(job->noise, entry, nnconv_noise, &runs.noise);
    for (uint32_t index = 0; index < runs.outputs.count; index++) {
        runs.outputs.frame[index].data = allocate(runs.outputs.frame[index].size, 1);
        runs.outputs.whole[index].size = 0;
    }
    return runs;
}

static void run(const request *job, const nnconv_program *entry) {
    const side states = allocate_side(entry, nnconv_state_port, job->state ? 1 : 0);
    stream runs = read_stream(job, entry);
    const double start = milliseconds();
    check(nnconv_session_create(entry, &job->options, &runs.session, &error));
    check(nnconv_compile(runs.session, entry, &error));
    if (job->timed_runs) printf("compile\t%.4f\n", milliseconds() - start);
    print_ignored(runs.session);
    if (job->state) read_state(job->state, runs.session, &states);
    for (size_t frame = 0; frame < job->frames; frame++) {
        timed_run(job->timed_runs ? "warm-up" : NULL, &runs, frame);
        keep_outputs(&runs);
    }
    if (job->folder) write_outputs(job->folder, runs.outputs.whole, runs.outputs.count);
    if (job->state) {
        check(nnconv_get_state(runs.session, states.whole, &error));
        write_file(job->state, states.whole, states.count);
    }
    for (size_t left = job->timed_runs; left; left--) timed_run("run", &runs, 0);
    nnconv_session_free(runs.session);
    for (uint32_t index = 0; index < runs.outputs.count; index++)
        free(runs.outputs.frame[index].data);
    free_side(&states);
    free_side(&runs.inputs);
    free_side(&runs.noise);
    free_side(&runs.outputs);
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

/* Those of the name `only`, or all for NULL. */
static void list_devices(nnconv_options options, const char *only, const nnconv_program *program) {
    static const char *const TYPES[] = {"unknown", "other", "cpu", "gpu", "accelerator"};
    nnconv_device devices[MOST_DEVICES];
    uint32_t count;
    options.devices = NULL;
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
    const nnconv_program *entry = program;
    if (program && job.entry) check(nnconv_find_entry(program, job.entry, &entry, &error));
    if (!job.list_devices) run(&job, entry);
    else if (!job.device_count) list_devices(job.options, NULL, entry);
    else
        for (uint32_t index = 0; index < job.device_count; index++)
            list_devices(job.options, job.devices[index], entry);
    nnconv_close(program);
    free(job.inputs);
    free(job.noise);
    free(job.devices);
    return 0;
}
