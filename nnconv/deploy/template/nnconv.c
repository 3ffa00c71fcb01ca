/* The loader of .nnapi files. It is one file so that an app can drop it in. Its parts, in order:
 * errors, the file, boundary steps, noise, packed weights, programs, NNAPI's functions, models,
 * devices, sessions, runs, state. */
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#undef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L

#include "nnconv.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The tables of a .nnapi file are read in place, and are little-endian."
#endif
#ifdef __FAST_MATH__
#error "The boundary steps need exact floating-point arithmetic: build without -ffast-math."
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#ifdef __GNUC__
#define PRINTF_LIKE __attribute__((format(printf, 3, 4)))
/* For what is called from many places, and would only add to the loader's size. */
#define NOT_INLINED __attribute__((noinline))
/* For what runs only once. */
#define BUILT_SMALL __attribute__((cold))
#else
#define PRINTF_LIKE
#define NOT_INLINED
#define BUILT_SMALL
#endif

/* ================================ Errors ================================ */

PRINTF_LIKE static nnconv_status fail(nnconv_error *error, nnconv_status status, const char *format,
                                      ...) {
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
        error->status = status;
        error->nnapi_result = 0;
    }
    return status;
}

#define TRY(expression)                             \
    do {                                            \
        const nnconv_status failure = (expression); \
        if (failure) return failure;                \
    } while (0)

NOT_INLINED static nnconv_status damaged(nnconv_error *error, const char *damage) {
    return fail(error, NNCONV_BAD_PROGRAM, "the file is damaged: %s", damage);
}

#define REQUIRE(condition, damage)                       \
    do {                                                 \
        if (!(condition)) return damaged(error, damage); \
    } while (0)

/* Zeroed, and never NULL for being empty. */
#define ALLOCATE(pointer, count, size)                                             \
    do {                                                                           \
        (pointer) = calloc((count) > 0 ? (count) : 1, size);                       \
        if (!(pointer)) return fail(error, NNCONV_SYSTEM_FAILED, "out of memory"); \
    } while (0)

static nnconv_status system_failed(nnconv_error *error, const char *what) {
    return fail(error, NNCONV_SYSTEM_FAILED, "cannot read %s: %s", what, strerror(errno));
}

/* ================================ The file ================================ */

enum { VERSION = 2, MAX_RANK = 64, SMALL_VALUE = 128, OPERATION_CODES = 106 };
enum { MAX_ENTRIES = 1024, MAX_WIDENING = 64 };
enum { REQUIRED_SECTION = 1, RELAXED_MODEL = 1, CARRIES_INTEGERS = 1 };
enum { DROPPED_PORT = 1, NORMAL_NOISE = 2 };
enum { COMPUTED, CONSTANT, OMITTED, FROM_MODEL, PACKED };
enum { ABSENT, UINT2, UINT4, UINT8, UINT16, FLOAT16, BFLOAT16, FLOAT32, ENCODINGS };
#define NONE UINT32_MAX
enum { RESHAPE, TRANSPOSE, CAST, SHIFT, QUANTIZE, DEQUANTIZE };
enum { PER_CHANNEL_CODE = 11, MODEL_CODE = 15 };

/* An asset is only 4-byte aligned, so no record has a wider member. */
typedef struct {
    uint32_t low, high;
} wide;
typedef struct {
    uint32_t first, count;
} range;
typedef struct {
    uint32_t list, inputs, outputs;
} connections;

typedef struct {
    char magic[8];
    uint32_t version, level;
    wide size;
    uint32_t sections, reserved;
} header_row;
typedef struct {
    char tag[4];
    uint32_t flags;
    wide offset, size;
} section_row;
typedef struct {
    uint32_t model, first_port, inputs, outputs;
    range states;
    uint32_t flags;
} entry_row;
typedef struct {
    range operands, operations;
    connections ends;
    uint32_t flags;
} model_row;
typedef struct {
    uint32_t code;
    range shape;
    float scale;
    int32_t zero_point;
    range scales;
    uint32_t axis;
} type_row;
typedef struct {
    uint32_t type, source;
    wide value;
} operand_row;
typedef struct {
    uint32_t code;
    connections ends;
} operation_row;
typedef struct {
    range name;
    uint32_t type;
    range shape;
    float scale;
    int32_t zero_point;
    range steps;
} port_row;
typedef struct {
    uint32_t kind, type;
    range list;
    float scale;
    int32_t zero_point;
    wide low, high;
} step_row;
typedef struct {
    range name;
    wide initial;
} state_row;
typedef struct {
    range name;
    uint32_t noise, counts, states;
    range constants;
} entry_details;
typedef struct {
    uint32_t flags, bound;
    range trims;
} port_details;
typedef struct {
    uint32_t encoding;
    wide offset;
} numbers;
typedef struct {
    uint32_t block, inner;
    float zero_point;
    numbers codes, scales, zero_points, levels;
} packed_row;

/* VIEW is optional, and those after it came with version 2. */
enum {
    ENTR,
    MODL,
    TYPE,
    OPND,
    OPER,
    PORT,
    STEP,
    STAT,
    WORD,
    TEXT,
    POOL,
    VIEW,
    ENTX,
    PRTX,
    PACK,
    TABLES
};
static const struct {
    char tag[5];
    size_t row_size;
} TABLE[TABLES] = {
    {"ENTR", sizeof(entry_row)},
    {"MODL", sizeof(model_row)},
    {"TYPE", sizeof(type_row)},
    {"OPND", sizeof(operand_row)},
    {"OPER", sizeof(operation_row)},
    {"PORT", sizeof(port_row)},
    {"STEP", sizeof(step_row)},
    {"STAT", sizeof(state_row)},
    {"WORD", sizeof(uint32_t)},
    {"TEXT", 1},
    {"POOL", 1},
    {"VIEW", sizeof(uint32_t)},
    {"ENTX", sizeof(entry_details)},
    {"PRTX", sizeof(port_details)},
    {"PACK", sizeof(packed_row)},
};

static const uint8_t ELEMENT_SIZE[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};

/* By NNAPI's operand code, up to MODEL_CODE. */
static const struct {
    nnconv_type type;
    bool is_tensor;
} OPERAND_CODE[] = {
    {NNCONV_FLOAT32, false}, {NNCONV_INT32, false}, {NNCONV_UINT32, false},  {NNCONV_FLOAT32, true},
    {NNCONV_INT32, true},    {NNCONV_UINT8, true},  {NNCONV_BOOL, false},    {NNCONV_INT16, true},
    {NNCONV_FLOAT16, true},  {NNCONV_BOOL, true},   {NNCONV_FLOAT16, false}, {NNCONV_INT8, true},
    {NNCONV_UINT16, true},   {NNCONV_INT8, true},   {NNCONV_INT8, true},     {NNCONV_BOOL, false},
};

/* A port, and the way between it and its operand. */
typedef struct {
    nnconv_port port;
    port_details details;
    range steps;
    const type_row *operand; /* NULL if it is dropped */
    uint32_t end;            /* Counts the model's inputs and then its outputs. */
    bool is_input, keeps_bytes, meets_empty;
} crossing;

typedef struct {
    crossing in, out;
    const uint8_t *initial;
    size_t size;
    const nnconv_program *last_user; /* while the entries are read */
} state_facts;

typedef struct {
    void *values;
    uint32_t type;
} widened;

/* One entry point. The first owns what they share. */
struct nnconv_program {
    const uint8_t *data;
    size_t size;
    void *copy;    /* of memory that was not aligned */
    void *mapping; /* of a file, from `mapping_offset` in it to the end of the program */
    size_t mapping_size;
    int64_t mapping_offset;
    int descriptor;
    const void *rows[TABLES];
    size_t row_count[TABLES];
    uint32_t checksum, entry_count, state_count;
    widened *weights; /* for each row of PACK */
    state_facts *states;
    nnconv_program *first, *later;
    size_t scratch_size; /* of the largest array between two steps; kept by the first */

    uint32_t number;
    const entry_row *entry;
    entry_details details;
    const model_row *model;
    crossing *ports; /* inputs, outputs, noise, counts */
};

#define ROW(program, table, type, index) ((const type *)(program)->rows[table] + (index))

static uint64_t joined(wide value) { return (uint64_t)value.high << 32 | value.low; }

static bool within(uint64_t first, uint64_t count, uint64_t total) {
    return first <= total && count <= total - first;
}

static bool has_rows(const nnconv_program *program, int table, range rows) {
    return within(rows.first, rows.count, program->row_count[table]);
}

static const uint32_t *words(const nnconv_program *program, uint32_t first) {
    return ROW(program, WORD, uint32_t, first);
}

static const header_row *header_of(const nnconv_program *program) {
    return (const header_row *)(const void *)program->data;
}

static const section_row *section_at(const nnconv_program *program, uint32_t index) {
    return (const section_row *)(const void *)(header_of(program) + 1) + index;
}

/* The CRC-32 of zlib, a word at a time. Its tables are on the stack, so threads share nothing. */
static uint32_t checksum(const uint8_t *data, size_t size) {
    uint32_t table[4][256], sum = 0xFFFFFFFF;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t value = byte;
        for (int bit = 1; bit <= 32; bit++) {
            value = value >> 1 ^ (value & 1 ? 0xEDB88320 : 0);
            if (bit % 8 == 0) table[bit / 8 - 1][byte] = value;
        }
    }
    for (; size >= 4; data += 4, size -= 4) {
        uint32_t word;
        memcpy(&word, data, 4);
        sum ^= word;
        sum = table[3][sum & 255] ^ table[2][sum >> 8 & 255] ^ table[1][sum >> 16 & 255] ^
              table[0][sum >> 24];
    }
    for (; size; data++, size--) sum = sum >> 8 ^ table[0][(sum ^ *data) & 255];
    return ~sum;
}

static nnconv_status too_new(nnconv_error *error, const char *what) {
    return fail(error, NNCONV_BAD_PROGRAM,
                "the file's %s is newer than this loader; take the loader from the release of "
                "nnconv that wrote the file",
                what);
}

static nnconv_status check_header(const nnconv_program *program, nnconv_error *error) {
    const header_row *header = header_of(program);
    uint32_t stored;
    if (program->size < 8 || memcmp(program->data, "\x89NNAPI\r\n", 8))
        return fail(error, NNCONV_BAD_PROGRAM, "not a .nnapi file; make one with `nnconv convert`");
    REQUIRE(program->size >= sizeof *header + sizeof stored, "it is cut short");
    if (header->version > VERSION) return too_new(error, "format version");
    REQUIRE(program->size >= joined(header->size), "it is cut short");
    REQUIRE(program->size == joined(header->size), "it is longer than its header says");
    const size_t body = program->size - sizeof stored;
    memcpy(&stored, program->data + body, sizeof stored);
    REQUIRE(checksum(program->data, body) == stored, "its checksum does not match");
    REQUIRE(header->version && header->sections <= (body - sizeof *header) / sizeof(section_row),
            "its header is not valid");
    if (!(header->level >= 27 && header->level <= 31) &&
        !(header->level >= 1000006 && header->level <= 1000008))
        return too_new(error, "feature level");
    return NNCONV_OK;
}

static nnconv_status find_tables(nnconv_program *program, nnconv_error *error) {
    const int known = header_of(program)->version > 1 ? TABLES : ENTX;
    for (uint32_t index = 0; index < header_of(program)->sections; index++) {
        const section_row *section = section_at(program, index);
        const uint64_t offset = joined(section->offset), size = joined(section->size);
        int table = 0;
        while (table < known && memcmp(section->tag, TABLE[table].tag, 4)) table++;
        if (table == known && section->flags & REQUIRED_SECTION)
            return too_new(error, "list of sections");
        REQUIRE(within(offset, size, program->size - 4) && offset % (table == POOL ? 64 : 8) == 0,
                "a section is out of place");
        if (table == known) continue;
        REQUIRE(!program->rows[table], "a section is there twice");
        REQUIRE((size_t)size % TABLE[table].row_size == 0, "a section ends inside a record");
        program->rows[table] = program->data + offset;
        program->row_count[table] = (size_t)size / TABLE[table].row_size;
    }
    for (int table = 0; table < known; table++)
        REQUIRE(program->rows[table] || table == VIEW, "a section is missing");
    return NNCONV_OK;
}

/* The element type and shape of an array. */
typedef struct {
    nnconv_type type;
    uint32_t rank, shape[MAX_RANK];
} form;

static size_t element_count(const form *array) {
    size_t count = 1;
    for (uint32_t axis = 0; axis < array->rank; axis++) count *= array->shape[axis];
    return count;
}

static size_t byte_count(const form *array) {
    return element_count(array) * ELEMENT_SIZE[array->type];
}

static bool within_limits(const form *array) {
    uint64_t size = ELEMENT_SIZE[array->type];
    for (uint32_t axis = 0; axis < array->rank && size <= UINT32_MAX; axis++)
        size *= array->shape[axis] ? array->shape[axis] : 1;
    return size <= UINT32_MAX;
}

NOT_INLINED static bool read_form(const nnconv_program *program, uint32_t type, range shape,
                                  form *array) {
    if (type >= COUNT(ELEMENT_SIZE) || shape.count > MAX_RANK || !has_rows(program, WORD, shape))
        return false;
    array->type = (nnconv_type)type;
    array->rank = shape.count;
    memcpy(array->shape, words(program, shape.first), shape.count * sizeof(uint32_t));
    return within_limits(array);
}

NOT_INLINED static form form_of_type(const nnconv_program *program, const type_row *type) {
    form array = {0};
    read_form(program, OPERAND_CODE[type->code].type, type->shape, &array);
    return array;
}

/* In bytes; 0 if its shape is not fixed. */
NOT_INLINED static size_t size_of_type(const nnconv_program *program, const type_row *type) {
    const form array = form_of_type(program, type);
    return OPERAND_CODE[type->code].is_tensor && !array.rank ? 0 : byte_count(&array);
}

static nnconv_status check_type(const nnconv_program *program, const type_row *type,
                                nnconv_error *error) {
    form array;
    REQUIRE(type->code <= MODEL_CODE, "an operand code is unknown");
    REQUIRE(read_form(program, OPERAND_CODE[type->code].type, type->shape, &array) &&
                (OPERAND_CODE[type->code].is_tensor || !array.rank),
            "an operand has an impossible shape");
    const bool per_channel = type->code == PER_CHANNEL_CODE;
    REQUIRE(has_rows(program, WORD, type->scales) && (!per_channel || type->axis < array.rank) &&
                type->scales.count == (per_channel ? array.shape[type->axis] : 0),
            "an operand does not have one scale for each channel");
    return NNCONV_OK;
}

NOT_INLINED static bool has_value(const nnconv_program *program, wide offset, size_t size) {
    return size && within(joined(offset), size, program->row_count[POOL]) &&
           offset.low % (size > SMALL_VALUE ? 64 : 4) == 0;
}

static const uint8_t *value_at(const nnconv_program *program, wide offset) {
    return ROW(program, POOL, uint8_t, (size_t)joined(offset));
}

NOT_INLINED static bool has_name(const nnconv_program *program, range name) {
    return within(name.first, (uint64_t)name.count + 1, program->row_count[TEXT]) &&
           !ROW(program, TEXT, char, name.first)[name.count];
}

NOT_INLINED static bool has_operands(const nnconv_program *program, const model_row *model,
                                     connections ends) {
    const uint64_t count = (uint64_t)ends.inputs + ends.outputs;
    if (!within(ends.list, count, program->row_count[WORD])) return false;
    for (size_t place = 0; place < count; place++)
        if (words(program, ends.list)[place] >= model->operands.count) return false;
    return true;
}

static const operand_row *operand_of(const nnconv_program *program, const model_row *model,
                                     uint32_t index) {
    return ROW(program, OPND, operand_row, model->operands.first) + index;
}

static const operation_row *operation_of(const nnconv_program *program, const model_row *model,
                                         uint32_t index) {
    return ROW(program, OPER, operation_row, model->operations.first) + index;
}

static nnconv_status check_model(const nnconv_program *program, size_t number,
                                 nnconv_error *error) {
    const model_row *model = ROW(program, MODL, model_row, number);
    REQUIRE(has_rows(program, OPND, model->operands) &&
                has_rows(program, OPER, model->operations) &&
                has_operands(program, model, model->ends),
            "a model is out of place");
    for (uint32_t index = 0; index < model->operands.count; index++) {
        const operand_row *operand = operand_of(program, model, index);
        REQUIRE(operand->type < program->row_count[TYPE], "an operand has no type");
        const type_row *type = ROW(program, TYPE, type_row, operand->type);
        REQUIRE(operand->source <= PACKED &&
                    (operand->source == FROM_MODEL) == (type->code == MODEL_CODE),
                "an operand's source does not fit its type");
        if (operand->source == CONSTANT)
            REQUIRE(has_value(program, operand->value, size_of_type(program, type)),
                    "a constant is out of place");
        if (operand->source == PACKED)
            REQUIRE(joined(operand->value) < program->row_count[PACK],
                    "packed weights are missing");
        if (operand->source == FROM_MODEL)
            REQUIRE(joined(operand->value) < number, "a body does not come before its user");
    }
    for (uint32_t index = 0; index < model->operations.count; index++) {
        const operation_row *operation = operation_of(program, model, index);
        REQUIRE(operation->code < OPERATION_CODES, "an operation code is unknown");
        REQUIRE(has_operands(program, model, operation->ends), "an operation lacks an operand");
    }
    return NNCONV_OK;
}

/* ================================ Boundary steps ================================ */

static bool is_float(nnconv_type type) { return type >= NNCONV_FLOAT16; }
static bool is_signed(nnconv_type type) { return !is_float(type) && type % 2; }

static bool is_integer(uint32_t type, size_t most_bytes) {
    return type != NNCONV_BOOL && type < NNCONV_FLOAT16 && ELEMENT_SIZE[type] <= most_bytes;
}

/* What the step makes of an array; false if it cannot take one of this form. */
static bool form_after(const nnconv_program *program, const step_row *step, const form *before,
                       form *after) {
    if (step->type >= COUNT(ELEMENT_SIZE) || !has_rows(program, WORD, step->list)) return false;
    const bool has_scale = step->scale > 0 && step->scale <= FLT_MAX;
    const uint32_t *axes = words(program, step->list.first);
    uint64_t seen = 0;
    *after = *before;
    if (step->kind >= CAST)
        after->type = step->kind == DEQUANTIZE ? NNCONV_FLOAT32 : (nnconv_type)step->type;
    switch (step->kind) {
    case RESHAPE:
        return read_form(program, before->type, step->list, after) &&
               (element_count(after) == element_count(before) || !element_count(after) ||
                !element_count(before));
    case TRANSPOSE:
        if (step->list.count != before->rank) return false;
        for (uint32_t axis = 0; axis < before->rank; axis++) {
            if (axes[axis] >= before->rank || seen >> axes[axis] & 1) return false;
            seen |= (uint64_t)1 << axes[axis];
            after->shape[axis] = before->shape[axes[axis]];
        }
        return true;
    case CAST: return within_limits(after);
    case SHIFT:
        return is_integer(before->type, 1) && is_integer(after->type, 1) &&
               before->type != after->type;
    case QUANTIZE: return has_scale && is_integer(after->type, 2) && within_limits(after);
    case DEQUANTIZE: return has_scale && is_integer(before->type, 4) && within_limits(after);
    default: return false;
    }
}

static float from_half(uint16_t half) {
    const uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    uint32_t bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    float value = (float)fraction * 0x1p-24f;
    if (!exponent) memcpy(&bits, &value, 4);
    bits |= (uint32_t)(half & 0x8000) << 16;
    memcpy(&value, &bits, 4);
    return value;
}

/* Rounds once, to the nearest, and halves to even. */
static uint16_t to_half(double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    const uint16_t sign = (uint16_t)(bits >> 48 & 0x8000);
    const int exponent = (int)(bits >> 52 & 2047) - 1023;
    const uint64_t digits = (bits & 0xFFFFFFFFFFFFF) | (uint64_t)1 << 52;
    if (value != value) return (uint16_t)(sign | 0x7E00 | (digits >> 42 & 1023));
    if (exponent > 15) return sign | 0x7C00;
    if (exponent < -25) return sign;
    const int dropped = exponent < -14 ? 28 - exponent : 42;
    const uint64_t rounded =
        (digits + ((uint64_t)1 << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
    /* The leading digit, and a carry out of the fraction, add to the exponent. */
    return (uint16_t)(sign | ((exponent < -14 ? 0 : (uint64_t)(exponent + 14) << 10) + rounded));
}

/* A value of any element type. No C type holds both int64 and uint64. */
typedef struct {
    double real;
    bool is_integral, is_negative;
    uint64_t magnitude;
} scalar;

static scalar real_scalar(double real) {
    const double size = real < 0 ? -real : real;
    const uint64_t magnitude = size < 0x1p64 ? (uint64_t)size : 0;
    return (scalar){real, (double)magnitude == size, real < 0, magnitude};
}

static double load_real(const uint8_t *element, nnconv_type type);

static scalar load_scalar(const uint8_t *element, nnconv_type type) {
    const size_t size = ELEMENT_SIZE[type];
    uint64_t bits = 0;
    if (is_float(type)) return real_scalar(load_real(element, type));
    for (size_t byte = 0; byte < size; byte++) bits |= (uint64_t)element[byte] << 8 * byte;
    if (type == NNCONV_BOOL) bits = bits != 0;
    if (is_signed(type) && element[size - 1] & 128) {
        const uint64_t magnitude = (~bits & UINT64_MAX >> (64 - 8 * size)) + 1;
        return (scalar){-(double)magnitude, true, true, magnitude};
    }
    return (scalar){(double)bits, true, false, bits};
}

static double load_real(const uint8_t *element, nnconv_type type) {
    uint16_t half;
    float single;
    double real;
    switch (type) {
    case NNCONV_FLOAT16: memcpy(&half, element, 2); return from_half(half);
    case NNCONV_FLOAT32: memcpy(&single, element, 4); return single;
    case NNCONV_FLOAT64: memcpy(&real, element, 8); return real;
    default: return load_scalar(element, type).real;
    }
}

static void store_real(uint8_t *element, nnconv_type type, double real) {
    if (type == NNCONV_FLOAT16) {
        const uint16_t half = to_half(real);
        memcpy(element, &half, 2);
    } else if (type == NNCONV_FLOAT32) {
        const float single = (float)real;
        memcpy(element, &single, 4);
    } else {
        memcpy(element, &real, 8);
    }
}

static void store_integer(uint8_t *element, nnconv_type type, uint64_t bits) {
    for (size_t byte = 0; byte < ELEMENT_SIZE[type]; byte++)
        element[byte] = (uint8_t)(bits >> 8 * byte);
}

static uint64_t highest(nnconv_type type) {
    return type == NNCONV_BOOL ? 1 : UINT64_MAX >> (64 - 8 * ELEMENT_SIZE[type] + is_signed(type));
}

static bool is_finite(double real) { return real >= -DBL_MAX && real <= DBL_MAX; }

static bool within_bounds(const step_row *step, scalar value) {
    const int64_t low = (int64_t)joined(step->low), high = (int64_t)joined(step->high);
    if (low == INT64_MIN && high == INT64_MAX) return true;
    if (!value.is_integral) return value.real >= (double)low && value.real <= (double)high;
    if (value.magnitude > (uint64_t)INT64_MAX + value.is_negative) return false;
    const int64_t integer = (int64_t)(value.is_negative ? 0 - value.magnitude : value.magnitude);
    return integer >= low && integer <= high;
}

static bool cast(const step_row *step, const uint8_t *from, nnconv_type source, uint8_t *to,
                 bool is_input) {
    const nnconv_type target = (nnconv_type)step->type;
    const scalar value = load_scalar(from, source);
    if (!within_bounds(step, value)) return false;
    if (is_float(target)) {
        store_real(to, target, value.real);
        const scalar stored = load_scalar(to, target);
        if (is_float(source)) return !is_input || is_finite(stored.real) || !is_finite(value.real);
        return stored.is_integral && stored.magnitude == value.magnitude;
    }
    store_integer(to, target, value.is_negative ? 0 - value.magnitude : value.magnitude);
    if (value.is_negative)
        return value.is_integral && is_signed(target) && value.magnitude - 1 <= highest(target);
    return value.is_integral && value.magnitude <= highest(target);
}

static bool quantize(const step_row *step, float real, uint8_t *to) {
    const nnconv_type target = (nnconv_type)step->type;
    const int64_t high = (int64_t)highest(target), low = is_signed(target) ? -high - 1 : 0;
    float steps = real / step->scale;
    if (steps != steps) return false;
    steps = steps > 0x1p30f ? 0x1p30f : steps < -0x1p30f ? -0x1p30f : steps;
    /* Halves go to even. This is rintf, which would need libm. */
    const int32_t whole = (int32_t)steps, odd = whole % 2 != 0;
    const float rest = steps - (float)whole;
    const int up = rest > 0.5f || (rest == 0.5f && odd),
              down = rest < -0.5f || (rest == -0.5f && odd);
    const int64_t level = (int64_t)whole + up - down + step->zero_point;
    store_integer(to, target, (uint64_t)(level < low ? low : level > high ? high : level));
    return true;
}

static void transpose(const uint32_t *axes, const form *before, const uint8_t *from,
                      const form *after, uint8_t *to) {
    const size_t size = ELEMENT_SIZE[before->type];
    size_t strides[MAX_RANK], stride = size, offset = 0;
    uint32_t position[MAX_RANK] = {0};
    for (uint32_t axis = before->rank; axis--; stride *= before->shape[axis])
        strides[axis] = stride;
    for (size_t left = element_count(after); left; left--, to += size) {
        /* A constant size makes a move of the call. */
        if (size == 4) memcpy(to, from + offset, 4);
        else if (size == 1) *to = from[offset];
        else memcpy(to, from + offset, size);
        for (uint32_t axis = after->rank; axis--;) {
            offset += strides[axes[axis]];
            if (++position[axis] < after->shape[axis]) break;
            offset -= strides[axes[axis]] * after->shape[axis];
            position[axis] = 0;
        }
    }
}

/* Gives the first element that does not fit, or NULL. */
static const uint8_t *convert_elements(const step_row *step, const form *before,
                                       const uint8_t *from, const form *after, uint8_t *to,
                                       bool is_input) {
    for (size_t left = element_count(before); left; left--) {
        if (step->kind == CAST) {
            if (!cast(step, from, before->type, to, is_input)) return from;
        } else if (step->kind == QUANTIZE) {
            if (!quantize(step, (float)load_real(from, before->type), to)) return from;
        } else if (step->kind == DEQUANTIZE) {
            const float steps = (float)(load_real(from, before->type) - step->zero_point);
            store_real(to, NNCONV_FLOAT32, steps * step->scale);
        } else {
            *to = *from ^ 128;
        }
        from += ELEMENT_SIZE[before->type];
        to += ELEMENT_SIZE[after->type];
    }
    return NULL;
}

/* Moves what is no padding to the front. `shape` is nowhere above the port's own. */
static void trim(const nnconv_port *port, const uint32_t *shape, uint8_t *data) {
    uint32_t last = port->rank - 1;
    size_t inner = ELEMENT_SIZE[port->type], rows = 1;
    for (; last && shape[last] == port->shape[last]; last--) inner *= shape[last];
    for (uint32_t axis = 0; axis < last; axis++) rows *= shape[axis];
    for (size_t row = 1; row < rows; row++) {
        size_t from = 0, stride = inner * port->shape[last], rest = row;
        for (uint32_t axis = last; axis--; stride *= port->shape[axis]) {
            from += rest % shape[axis] * stride;
            rest /= shape[axis];
        }
        memmove(data + row * inner * shape[last], data + from, inner * shape[last]);
    }
}

/* ================================ Noise ================================ */

/* Output number `index` of SplitMix64, seeded with `key`. */
static uint64_t random_word(uint64_t key, uint64_t index) {
    uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/* Of a number above 0 and at most 1. This is log, which would need libm. */
static double logarithm(double value) {
    double sum = 0;
    int halvings = 0;
    for (; value < 0.7; value *= 2) halvings++;
    const double z = (value - 1) / (value + 1);
    for (int power = 21; power > 0; power -= 2) sum = sum * z * z + 1.0 / power;
    return 2 * z * sum - halvings * 0.6931471805599453;
}

/* By the ratio of uniforms: a value needs one division, and so no library's rounding. */
static float draw_normal(uint64_t key, size_t place) {
    for (uint64_t attempt = 0;; attempt++) {
        const uint64_t bits = random_word(random_word(key, attempt), place);
        const double u = ((double)(uint32_t)(bits >> 32) + 1) * 0x1p-32;
        const double x = ((double)(uint32_t)bits - (0x1p31 - 0.5)) * (0.8578 * 0x1p-31) / u;
        if (x * x <= 4 * (1 - u) || x * x <= -4 * logarithm(u)) return (float)x;
    }
}

static void draw(uint64_t key, bool normal, float *values, size_t count) {
    for (size_t place = 0; place < count; place++)
        values[place] =
            normal ? draw_normal(key, place)
                   : (float)(uint32_t)(random_word(random_word(key, 0), place) >> 40) * 0x1p-24f;
}

/* ================================ Packed weights ================================ */

static const uint8_t ENCODING_BITS[] = {0, 2, 4, 8, 16, 16, 16, 32};

NOT_INLINED static bool has_numbers(const nnconv_program *program, numbers array, size_t count) {
    if (array.encoding == ABSENT || array.encoding >= ENCODINGS) return array.encoding == ABSENT;
    const uint64_t size = ((uint64_t)count * ENCODING_BITS[array.encoding] + 7) / 8;
    return size <= UINT32_MAX && has_value(program, array.offset, (size_t)size);
}

static float number_at(const nnconv_program *program, const numbers *array, size_t index) {
    const uint8_t *data = value_at(program, array->offset);
    uint32_t bits = 0;
    float value;
    switch (array->encoding) {
    case UINT2: return (float)(data[index / 4] >> index % 4 * 2 & 3);
    case UINT4: return (float)(data[index / 2] >> index % 2 * 4 & 15);
    case UINT8: return data[index];
    case FLOAT32: memcpy(&value, data + 4 * index, 4); return value;
    }
    memcpy(&bits, data + 2 * index, 2);
    if (array->encoding == UINT16) return (float)bits;
    if (array->encoding == FLOAT16) return from_half((uint16_t)bits);
    bits <<= 16;
    memcpy(&value, &bits, 4);
    return value;
}

static void widen(const nnconv_program *program, const packed_row *row, size_t count,
                  bool to_float16, void *values) {
    const size_t inner = row->inner;
    for (size_t group = 0; group < count / row->block; group++) {
        const float zero = row->zero_points.encoding ? number_at(program, &row->zero_points, group)
                                                     : row->zero_point;
        const float scale = row->scales.encoding ? number_at(program, &row->scales, group) : 1;
        size_t index = group / inner * row->block * inner + group % inner;
        for (uint32_t left = row->block; left; left--, index += inner) {
            float level = number_at(program, &row->codes, index);
            if (row->levels.encoding) level = number_at(program, &row->levels, (size_t)level);
            const float value = (level - zero) * scale;
            if (to_float16) ((uint16_t *)values)[index] = to_half(value);
            else ((float *)values)[index] = value;
        }
    }
}

/* `room` is how many more bytes the weights may take. */
static nnconv_status unpack(nnconv_program *program, const operand_row *operand, uint64_t *room,
                            nnconv_error *error) {
    const packed_row *row = ROW(program, PACK, packed_row, operand->value.low);
    widened *weights = &program->weights[operand->value.low];
    if (weights->values) {
        REQUIRE(weights->type == operand->type, "packed weights serve operands of two types");
        return NNCONV_OK;
    }
    const form array = form_of_type(program, ROW(program, TYPE, type_row, operand->type));
    const size_t count = element_count(&array), size = byte_count(&array);
    REQUIRE(is_float(array.type) && array.rank && size && size <= *room && row->block &&
                row->inner && count % row->block == 0 && count / row->block % row->inner == 0,
            "packed weights do not fit their operand");
    const uint32_t codes = row->codes.encoding;
    REQUIRE(codes && has_numbers(program, row->codes, count) &&
                has_numbers(program, row->scales, count / row->block) &&
                has_numbers(program, row->zero_points, count / row->block) &&
                (!row->levels.encoding ||
                 (codes <= UINT8 &&
                  has_numbers(program, row->levels, (size_t)1 << ENCODING_BITS[codes]))),
            "packed weights are out of place");
    *room -= size;
    ALLOCATE(weights->values, size, 1);
    weights->type = operand->type;
    widen(program, row, count, array.type == NNCONV_FLOAT16, weights->values);
    return NNCONV_OK;
}

static nnconv_status unpack_all(nnconv_program *program, nnconv_error *error) {
    uint64_t room = (uint64_t)MAX_WIDENING * program->row_count[POOL];
    ALLOCATE(program->weights, program->row_count[PACK], sizeof(widened));
    for (size_t number = 0; program->row_count[PACK] && number < program->row_count[MODL];
         number++) {
        const model_row *model = ROW(program, MODL, model_row, number);
        for (uint32_t index = 0; index < model->operands.count; index++)
            if (operand_of(program, model, index)->source == PACKED)
                TRY(unpack(program, operand_of(program, model, index), &room, error));
    }
    return NNCONV_OK;
}

/* ================================ Programs ================================ */

/* An "end" counts a model's inputs and then its outputs. The inputs are those of the ports, the
 * noise, the states and the constants; the outputs those of the ports, the counts and the states.
 */
NOT_INLINED static const type_row *type_of_end(const nnconv_program *program, uint32_t end) {
    const uint32_t index = words(program, program->model->ends.list)[end];
    return ROW(program, TYPE, type_row, operand_of(program, program->model, index)->type);
}

static uint32_t end_count(const nnconv_program *program) {
    return program->model->ends.inputs + program->model->ends.outputs;
}

static uint32_t end_of_constant(const nnconv_program *program, uint32_t constant) {
    return program->model->ends.inputs - program->details.constants.count + constant;
}

static uint32_t end_before_state(const nnconv_program *program, uint32_t state) {
    return end_of_constant(program, 0) - program->entry->states.count + state;
}

static uint32_t end_after_state(const nnconv_program *program, uint32_t state) {
    return end_count(program) - program->entry->states.count + state;
}

/* Which of the program's states is this one of the entry's. */
static uint32_t state_number(const nnconv_program *program, uint32_t state) {
    return program->rows[ENTX] ? words(program, program->details.states)[state] : state;
}

static wide constant_offset(const nnconv_program *program, uint32_t constant) {
    const uint32_t *halves =
        words(program, program->details.constants.first) + 2 * (size_t)constant;
    return (wide){halves[0], halves[1]};
}

static const crossing *outputs_of(const nnconv_program *program) {
    return program->ports + program->entry->inputs;
}
static const crossing *noise_of(const nnconv_program *program) {
    return outputs_of(program) + program->entry->outputs;
}
static const crossing *counts_of(const nnconv_program *program) {
    return noise_of(program) + program->details.noise;
}

static uint32_t port_count(const nnconv_program *program) {
    return (uint32_t)(counts_of(program) - program->ports) + program->details.counts;
}

NOT_INLINED static form form_of_port(const nnconv_port *port) {
    form array = {port->type, port->rank, {0}};
    memcpy(array.shape, port->shape, port->rank * sizeof(uint32_t));
    return array;
}

static void make_room(nnconv_program *program, size_t size) {
    if (size > program->first->scratch_size) program->first->scratch_size = size;
}

BUILT_SMALL static nnconv_status read_port(const nnconv_program *program, uint64_t number,
                                           bool is_input, crossing *way, nnconv_error *error) {
    form array;
    REQUIRE(number < program->row_count[PORT] &&
                (!program->rows[PRTX] || number < program->row_count[PRTX]),
            "a port is missing");
    const port_row *row = ROW(program, PORT, port_row, (size_t)number);
    REQUIRE(has_name(program, row->name) && has_rows(program, STEP, row->steps) &&
                read_form(program, row->type, row->shape, &array),
            "a port is not valid");
    way->port = (nnconv_port){
        ROW(program, TEXT, char, row->name.first),
        array.type,
        array.rank,
        words(program, row->shape.first),
        byte_count(&array),
        row->scale,
        row->zero_point,
        0,
    };
    if (program->rows[PRTX]) way->details = *ROW(program, PRTX, port_details, (size_t)number);
    way->steps = row->steps;
    way->is_input = is_input;
    return NNCONV_OK;
}

BUILT_SMALL static nnconv_status connect_port(nnconv_program *program, crossing *way,
                                              const type_row *operand, nnconv_error *error) {
    const form outside = form_of_port(&way->port), inside = form_of_type(program, operand);
    const form *last = way->is_input ? &inside : &outside;
    form array = way->is_input ? outside : inside, next;
    way->operand = operand;
    way->keeps_bytes = true;
    way->meets_empty = !way->port.size;
    for (uint32_t index = 0; index < way->steps.count; index++, array = next) {
        const step_row *step = ROW(program, STEP, step_row, way->steps.first) + index;
        REQUIRE(form_after(program, step, &array, &next), "a step does not fit the one before it");
        if (index + 1 < way->steps.count) make_room(program, byte_count(&next));
        if (step->kind != RESHAPE) way->keeps_bytes = false;
        if (!element_count(&next)) way->meets_empty = true;
    }
    if (way->meets_empty) way->keeps_bytes = false;
    REQUIRE(array.type == last->type && array.rank == last->rank &&
                !memcmp(array.shape, last->shape, last->rank * sizeof(uint32_t)),
            "a port's steps do not fit its operand");
    return NNCONV_OK;
}

BUILT_SMALL static nnconv_status read_ports(nnconv_program *program, nnconv_error *error) {
    const entry_row *entry = program->entry;
    const uint64_t first_noise = (uint64_t)entry->inputs + entry->outputs;
    const uint64_t first_count = first_noise + program->details.noise;
    const uint64_t count = first_count + program->details.counts;
    /* By side: outputs, inputs. */
    uint32_t next[2] = {program->model->ends.inputs, 0};
    const uint32_t limit[2] = {end_after_state(program, 0), end_before_state(program, 0)};
    REQUIRE(within(entry->first_port, count, program->row_count[PORT]), "ports are missing");
    ALLOCATE(program->ports, (size_t)count, sizeof(crossing));
    for (uint32_t port = 0; port < count; port++) {
        const bool is_noise = port >= first_noise && port < first_count;
        const bool is_input = port < entry->inputs || is_noise;
        crossing *way = &program->ports[port];
        TRY(read_port(program, (uint64_t)entry->first_port + port, is_input, way, error));
        if (way->details.flags & DROPPED_PORT) {
            REQUIRE(port < entry->inputs && !way->port.size,
                    "a port with no operand is no empty input");
            continue;
        }
        REQUIRE(next[is_input] < limit[is_input],
                "the model does not have an operand for each port");
        way->end = next[is_input]++;
        TRY(connect_port(program, way, type_of_end(program, way->end), error));
        REQUIRE(!is_noise || way->port.type == NNCONV_FLOAT32, "an input of noise is not float32");
        REQUIRE(port < first_count || (way->port.type == NNCONV_INT32 && !way->port.rank &&
                                       way->details.bound <= INT32_MAX),
                "a count is not an int32 scalar with a bound");
        if (is_noise && !way->keeps_bytes) make_room(program, way->port.size);
    }
    REQUIRE(next[0] == limit[0] && next[1] == limit[1],
            "the model does not have a port for each operand");
    return NNCONV_OK;
}

static nnconv_status read_trims(const nnconv_program *program, crossing *way, nnconv_error *error) {
    const range trims = way->details.trims;
    REQUIRE(!trims.count || has_rows(program, WORD, trims), "an output's trims are out of place");
    for (uint32_t index = 0; index + 1 < trims.count; index += 2) {
        const uint32_t axis = words(program, trims.first)[index],
                       count = words(program, trims.first)[index + 1];
        REQUIRE(axis < way->port.rank && !(way->port.varying_axes >> axis & 1) &&
                    count < program->details.counts &&
                    counts_of(program)[count].details.bound <= way->port.shape[axis],
                "an output cannot be trimmed as it asks");
        way->port.varying_axes |= (uint64_t)1 << axis;
    }
    return NNCONV_OK;
}

/* The first entry that keeps a state gives it its type. */
BUILT_SMALL static nnconv_status describe_state(nnconv_program *program, uint32_t number,
                                                const type_row *type, state_facts *state,
                                                nnconv_error *error) {
    const state_row *row = ROW(program, STAT, state_row, number);
    const uint32_t view =
        number < program->row_count[VIEW] ? *ROW(program, VIEW, uint32_t, number) : NONE;
    state->size = size_of_type(program, type);
    REQUIRE(has_name(program, row->name) && has_value(program, row->initial, state->size),
            "a state is not valid");
    state->initial = value_at(program, row->initial);
    if (view == NONE) {
        state->in.port = state->out.port = (nnconv_port){NULL,
                                                         OPERAND_CODE[type->code].type,
                                                         type->shape.count,
                                                         words(program, type->shape.first),
                                                         state->size,
                                                         0,
                                                         0,
                                                         0};
        state->in.is_input = true;
    } else {
        TRY(read_port(program, view, true, &state->in, error));
        TRY(read_port(program, (uint64_t)view + 1, false, &state->out, error));
        REQUIRE(state->in.port.size == state->out.port.size, "a state's two ports differ");
    }
    state->in.port.name = state->out.port.name = ROW(program, TEXT, char, row->name.first);
    TRY(connect_port(program, &state->in, type, error));
    return connect_port(program, &state->out, type, error);
}

static bool holds(const nnconv_program *program, const type_row *type, const state_facts *state) {
    return size_of_type(program, type) == state->size &&
           OPERAND_CODE[type->code].type == OPERAND_CODE[state->in.operand->code].type;
}

BUILT_SMALL static nnconv_status read_states(nnconv_program *program, nnconv_error *error) {
    const range states = program->entry->states;
    for (uint32_t index = 0; index < states.count; index++) {
        const type_row *before = type_of_end(program, end_before_state(program, index));
        const uint32_t number = state_number(program, index);
        REQUIRE(number < program->state_count, "a state is missing");
        state_facts *state = &program->states[number];
        REQUIRE(state->last_user != program, "an entry has one state twice");
        if (!state->last_user)
            TRY(describe_state(program, program->rows[ENTX] ? number : states.first + number,
                               before, state, error));
        state->last_user = program;
        REQUIRE(holds(program, before, state) &&
                    holds(program, type_of_end(program, end_after_state(program, index)), state),
                "a state does not keep its type");
    }
    return NNCONV_OK;
}

BUILT_SMALL static nnconv_status read_entry(nnconv_program *program, nnconv_error *error) {
    const entry_row *entry = program->entry = ROW(program, ENTR, entry_row, program->number);
    const entry_details *details = &program->details;
    if (program->rows[ENTX]) {
        program->details = *ROW(program, ENTX, entry_details, program->number);
        REQUIRE(has_name(program, details->name) &&
                    within(details->states, entry->states.count, program->row_count[WORD]) &&
                    within(details->constants.first, 2 * (uint64_t)details->constants.count,
                           program->row_count[WORD]),
                "an entry point is not valid");
    }
    REQUIRE(entry->model < program->row_count[MODL], "an entry point has no model");
    const connections ends = (program->model = ROW(program, MODL, model_row, entry->model))->ends;
    REQUIRE(within(entry->states.count, details->constants.count, ends.inputs) &&
                entry->states.count <= ends.outputs,
            "the model does not have an operand for each state and constant");
    for (uint32_t end = 0; end < end_count(program); end++) {
        const type_row *type = type_of_end(program, end);
        REQUIRE(OPERAND_CODE[type->code].is_tensor && size_of_type(program, type),
                "an input or output is not a tensor of fixed shape");
    }
    for (uint32_t index = 0; index < details->constants.count; index++)
        REQUIRE(
            has_value(program, constant_offset(program, index),
                      size_of_type(program, type_of_end(program, end_of_constant(program, index)))),
            "a constant is out of place");
    TRY(read_ports(program, error));
    for (uint32_t index = 0; index < entry->outputs; index++)
        TRY(read_trims(program, &program->ports[entry->inputs + index], error));
    return read_states(program, error);
}

BUILT_SMALL static nnconv_status read_entries(nnconv_program *program, nnconv_error *error) {
    const bool is_new = program->rows[ENTX] != NULL;
    const size_t count = is_new ? program->row_count[ENTR] : 1;
    REQUIRE(program->row_count[ENTR] && count <= MAX_ENTRIES &&
                (!is_new || count <= program->row_count[ENTX]),
            "it has no entry point, or too many");
    const range states = is_new ? (range){0, (uint32_t)program->row_count[STAT]}
                                : ROW(program, ENTR, entry_row, 0)->states;
    REQUIRE(has_rows(program, STAT, states), "a state is missing");
    ALLOCATE(program->states, states.count, sizeof(state_facts));
    ALLOCATE(program->later, count - 1, sizeof(nnconv_program));
    program->first = program;
    program->entry_count = (uint32_t)count;
    program->state_count = states.count;
    for (uint32_t number = 1; number < count; number++) {
        program->later[number - 1] = *program;
        program->later[number - 1].number = number;
    }
    for (uint32_t number = 0; number < count; number++)
        TRY(read_entry(number ? &program->later[number - 1] : program, error));
    for (uint32_t number = 0; number < states.count; number++)
        REQUIRE(program->states[number].last_user, "no entry keeps a state");
    return NNCONV_OK;
}

static nnconv_status parse(nnconv_program *program, nnconv_error *error) {
    TRY(check_header(program, error));
    memcpy(&program->checksum, program->data + program->size - 4, 4);
    TRY(find_tables(program, error));
    for (size_t type = 0; type < program->row_count[TYPE]; type++)
        TRY(check_type(program, ROW(program, TYPE, type_row, type), error));
    for (size_t model = 0; model < program->row_count[MODL]; model++)
        TRY(check_model(program, model, error));
    TRY(unpack_all(program, error));
    return read_entries(program, error);
}

/* `cp` cuts a file and fills it anew. Its pages then hold other bytes, or raise SIGBUS. */
NOT_INLINED static nnconv_status check_file(const nnconv_program *program, nnconv_error *error) {
    const int64_t end = program->mapping_offset + (int64_t)program->mapping_size;
    uint32_t stored;
    if (program->descriptor < 0 ||
        (pread(program->descriptor, &stored, 4, end - 4) == 4 && stored == program->checksum))
        return NNCONV_OK;
    return fail(error, NNCONV_BAD_PROGRAM,
                "the program's file was overwritten while in use; open it again. To replace such a "
                "file, rename another over it");
}

static nnconv_status new_program(nnconv_program **program, nnconv_error *error) {
    ALLOCATE(*program, 1, sizeof(nnconv_program));
    (*program)->descriptor = -1;
    return NNCONV_OK;
}

/* Parse the program if its bytes could be had, and leave nothing behind on any failure. */
static nnconv_status finish_opening(nnconv_program **program, nnconv_status status,
                                    nnconv_error *error) {
    if (!status) status = parse(*program, error);
    if (status) {
        nnconv_close(*program);
        *program = NULL;
    }
    return status;
}

static nnconv_status use_memory(nnconv_program *program, const void *data, size_t size,
                                nnconv_error *error) {
    if ((uintptr_t)data % 4) {
        ALLOCATE(program->copy, size, 1);
        data = memcpy(program->copy, data, size);
    }
    program->data = data;
    program->size = size;
    return NNCONV_OK;
}

static nnconv_status use_file(nnconv_program *program, int descriptor, int64_t offset,
                              int64_t length, nnconv_error *error) {
    /* A multiple of every page size: 4, 16 and 64 KB. */
    const int64_t page = 65536;
    char last;
    if (offset < 0 || length < 0 || length > INT64_MAX - offset ||
        (uint64_t)length > SIZE_MAX - (size_t)page)
        return fail(error, NNCONV_BAD_INPUT, "the offset or the length is out of range");
    if (!length) return fail(error, NNCONV_BAD_PROGRAM, "the file is empty");
    /* To touch a mapping past the end of its file would raise SIGBUS. */
    const ssize_t got = pread(descriptor, &last, 1, offset + length - 1);
    if (got < 0) return system_failed(error, "the program");
    REQUIRE(got, "it is cut short");
    program->mapping_offset = offset / page * page;
    program->mapping_size = (size_t)(offset % page + length);
    void *mapping = mmap(NULL, program->mapping_size, PROT_READ, MAP_SHARED, descriptor,
                         program->mapping_offset);
    if (mapping == MAP_FAILED) return system_failed(error, "the program");
    program->mapping = mapping;
    TRY(use_memory(program, (uint8_t *)mapping + offset % page, (size_t)length, error));
    if (!program->copy && (program->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) < 0)
        return system_failed(error, "the program");
    return NNCONV_OK;
}

nnconv_status nnconv_open_memory(const void *data, size_t size, nnconv_program **program,
                                 nnconv_error *error) {
    TRY(new_program(program, error));
    return finish_opening(program, use_memory(*program, data, size, error), error);
}

nnconv_status nnconv_open_descriptor(int descriptor, int64_t offset, int64_t length,
                                     nnconv_program **program, nnconv_error *error) {
    TRY(new_program(program, error));
    return finish_opening(program, use_file(*program, descriptor, offset, length, error), error);
}

nnconv_status nnconv_open_path(const char *path, nnconv_program **program, nnconv_error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    char first;
    *program = NULL;
    if (descriptor < 0) return system_failed(error, path);
    /* A folder opens, and may have a length, but cannot be read. */
    const int64_t length =
        pread(descriptor, &first, 1, 0) < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    const nnconv_status status =
        length < 0 ? system_failed(error, path)
                   : nnconv_open_descriptor(descriptor, 0, length, program, error);
    close(descriptor);
    return status;
}

BUILT_SMALL void nnconv_close(nnconv_program *program) {
    if (!program) return;
    if (program->mapping) munmap(program->mapping, program->mapping_size);
    if (program->descriptor >= 0) close(program->descriptor);
    free(program->copy);
    for (size_t row = 0; program->weights && row < program->row_count[PACK]; row++)
        free(program->weights[row].values);
    for (uint32_t number = 1; number < program->entry_count; number++)
        free(program->later[number - 1].ports);
    free(program->weights);
    free(program->states);
    free(program->later);
    free(program->ports);
    free(program);
}

const nnconv_program *nnconv_entry(const nnconv_program *program, uint32_t index) {
    if (index >= program->entry_count) return NULL;
    return index ? &program->later[index - 1] : program->first;
}

const char *nnconv_entry_name(const nnconv_program *entry) {
    return entry->rows[ENTX] ? ROW(entry, TEXT, char, entry->details.name.first) : "main";
}

/* Adds to a list of names in a message. */
NOT_INLINED static void list_name(char *names, size_t capacity, const char *name) {
    const size_t used = strlen(names);
    snprintf(names + used, capacity - used, "%s%s", used ? ", " : "", name);
}

BUILT_SMALL nnconv_status nnconv_find_entry(const nnconv_program *program, const char *name,
                                            const nnconv_program **entry, nnconv_error *error) {
    char names[256] = "";
    for (uint32_t index = 0; (*entry = nnconv_entry(program, index)); index++) {
        if (!strcmp(name, nnconv_entry_name(*entry))) return NNCONV_OK;
        list_name(names, sizeof names, nnconv_entry_name(*entry));
    }
    return fail(error, NNCONV_BAD_INPUT, "there is no entry '%s'; there are: %s", name, names);
}

uint32_t nnconv_input_count(const nnconv_program *program) { return program->entry->inputs; }
uint32_t nnconv_output_count(const nnconv_program *program) { return program->entry->outputs; }

uint32_t nnconv_operation_count(const nnconv_program *program) {
    return program->model->operations.count;
}

const nnconv_port *nnconv_input(const nnconv_program *program, uint32_t index) {
    return index < program->entry->inputs ? &program->ports[index].port : NULL;
}

const nnconv_port *nnconv_output(const nnconv_program *program, uint32_t index) {
    return index < program->entry->outputs ? &outputs_of(program)[index].port : NULL;
}

const nnconv_port *nnconv_noise(const nnconv_program *program, uint32_t index) {
    return index < program->details.noise ? &noise_of(program)[index].port : NULL;
}

const nnconv_port *nnconv_state_port(const nnconv_program *program, uint32_t index) {
    return index < program->state_count ? &program->states[index].in.port : NULL;
}

int nnconv_api_level(const nnconv_program *program) {
    const uint32_t level = header_of(program)->level;
    return level < 33 ? (int)level : 33;
}

const void *nnconv_metadata(const nnconv_program *program, const char *name, size_t *size) {
    const size_t length = strlen(name);
    for (uint32_t index = 0; index < header_of(program)->sections; index++) {
        const section_row *section = section_at(program, index);
        const uint8_t *content = program->data + joined(section->offset);
        if (!memcmp(section->tag, "META", 4) && within(4, length, joined(section->size)) &&
            *(const uint32_t *)(const void *)content == length &&
            !memcmp(content + 4, name, length)) {
            *size = (size_t)joined(section->size) - 4 - length;
            return content + 4 + length;
        }
    }
    *size = 0;
    return NULL;
}

/* ================================ NNAPI's functions ================================ */

typedef struct nnapi_object *handle;
typedef struct {
    int32_t code;
    uint32_t rank;
    const uint32_t *shape;
    float scale;
    int32_t zero_point;
} nnapi_type;
typedef struct {
    uint32_t axis, count;
    const void *scales;
} nnapi_scales;

/* Name, first API level, slot in a Support Library's table (-1 for none), result, parameters. */
#define NNAPI_FUNCTIONS(F)                                                                     \
    F(Burst_create, 29, 0, int, (handle, handle *))                                            \
    F(Burst_free, 29, 1, void, (handle))                                                       \
    F(Compilation_create, 27, -1, int, (handle, handle *))                                     \
    F(Compilation_createForDevices, 29, 2, int, (handle, const handle *, uint32_t, handle *))  \
    F(Compilation_finish, 27, 3, int, (handle))                                                \
    F(Compilation_free, 27, 4, void, (handle))                                                 \
    F(Compilation_setCaching, 29, 9, int, (handle, const char *, const void *))                \
    F(Compilation_setPreference, 27, 10, int, (handle, int32_t))                               \
    F(Compilation_setPriority, 30, 11, int, (handle, int))                                     \
    F(Compilation_setTimeout, 30, 12, int, (handle, uint64_t))                                 \
    F(Device_getFeatureLevel, 29, 14, int, (handle, int64_t *))                                \
    F(Device_getName, 29, 15, int, (handle, const char **))                                    \
    F(Device_getType, 29, 16, int, (handle, int32_t *))                                        \
    F(Device_getVersion, 29, 17, int, (handle, const char **))                                 \
    F(Event_free, 27, 20, void, (handle))                                                      \
    F(Event_wait, 27, 22, int, (handle))                                                       \
    F(Execution_burstCompute, 29, 23, int, (handle, handle))                                   \
    F(Execution_compute, 29, 24, int, (handle))                                                \
    F(Execution_create, 27, 25, int, (handle, handle *))                                       \
    F(Execution_free, 27, 27, void, (handle))                                                  \
    F(Execution_getDuration, 29, 28, int, (handle, int32_t, uint64_t *))                       \
    F(Execution_setInput, 27, 31, int,                                                         \
      (handle, int32_t, const nnapi_type *, const void *, size_t))                             \
    F(Execution_setLoopTimeout, 30, 33, int, (handle, uint64_t))                               \
    F(Execution_setMeasureTiming, 29, 34, int, (handle, bool))                                 \
    F(Execution_setOutput, 27, 35, int, (handle, int32_t, const nnapi_type *, void *, size_t)) \
    F(Execution_setReusable, 31, 37, int, (handle, bool))                                      \
    F(Execution_setTimeout, 30, 38, int, (handle, uint64_t))                                   \
    F(Execution_startCompute, 27, -1, int, (handle, handle *))                                 \
    F(Memory_createFromFd, 27, 49, int, (size_t, int, int, size_t, handle *))                  \
    F(Memory_free, 27, 50, void, (handle))                                                     \
    F(Model_addOperand, 27, 51, int, (handle, const nnapi_type *))                             \
    F(Model_addOperation, 27, 52, int,                                                         \
      (handle, int32_t, uint32_t, const uint32_t *, uint32_t, const uint32_t *))               \
    F(Model_create, 27, 53, int, (handle *))                                                   \
    F(Model_finish, 27, 54, int, (handle))                                                     \
    F(Model_free, 27, 55, void, (handle))                                                      \
    F(Model_getSupportedOperationsForDevices, 29, 58, int,                                     \
      (handle, const handle *, uint32_t, bool *))                                              \
    F(Model_identifyInputsAndOutputs, 27, 59, int,                                             \
      (handle, uint32_t, const uint32_t *, uint32_t, const uint32_t *))                        \
    F(Model_relaxComputationFloat32toFloat16, 28, 60, int, (handle, bool))                     \
    F(Model_setOperandSymmPerChannelQuantParams, 29, 62, int,                                  \
      (handle, int32_t, const nnapi_scales *))                                                 \
    F(Model_setOperandValue, 27, 63, int, (handle, int32_t, const void *, size_t))             \
    F(Model_setOperandValueFromMemory, 27, 64, int, (handle, int32_t, handle, size_t, size_t)) \
    F(Model_setOperandValueFromModel, 30, 65, int, (handle, int32_t, handle))                  \
    F(_getDevice, 29, 67, int, (uint32_t, handle *))                                           \
    F(_getDeviceCount, 29, 68, int, (uint32_t *))                                              \
    F(_getRuntimeFeatureLevel, 31, 70, int64_t, (void))

#define AS_TYPE(name, level, slot, result, parameters) typedef result(*Type##name) parameters;
#define AS_ID(name, level, slot, result, parameters) Id##name,
#define AS_ROW(name, level, slot, result, parameters) {"ANeuralNetworks" #name, level, slot},
NNAPI_FUNCTIONS(AS_TYPE)
enum { NNAPI_FUNCTIONS(AS_ID) FUNCTION_COUNT };
static const struct {
    const char *symbol;
    int level, slot;
} FUNCTION[] = {NNAPI_FUNCTIONS(AS_ROW)};

typedef void (*any_function)(void);
typedef struct {
    int64_t level;
    any_function slots[];
} support_library;

typedef struct {
    void *library; /* Never unloaded: its threads, and its devices' names, outlive our use. */
    const support_library *table;
    any_function found[FUNCTION_COUNT];
} nnapi;

static any_function symbol_of(void *library, const char *name) {
    void *address = dlsym(library, name);
    any_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

/* Looked up on first use, since an old Android lacks the newer ones. */
NOT_INLINED static any_function find(nnapi *api, int id) {
    if (api->table) return FUNCTION[id].slot < 0 ? NULL : api->table->slots[FUNCTION[id].slot];
    if (!api->found[id]) api->found[id] = symbol_of(api->library, FUNCTION[id].symbol);
    return api->found[id];
}

NOT_INLINED static nnconv_status absent(int id, nnconv_error *error) {
    return fail(error, NNCONV_UNAVAILABLE, "this NNAPI is too old: %s needs API level %d",
                FUNCTION[id].symbol, FUNCTION[id].level);
}

NOT_INLINED static nnconv_status outcome(int id, int result, nnconv_error *error) {
    static const char *const REASON[] = {
        "NO_ERROR",
        "OUT_OF_MEMORY",
        "INCOMPLETE",
        "UNEXPECTED_NULL",
        "BAD_DATA",
        "OP_FAILED",
        "BAD_STATE",
        "UNMAPPABLE",
        "OUTPUT_INSUFFICIENT_SIZE",
        "UNAVAILABLE_DEVICE",
        "MISSED_DEADLINE_TRANSIENT",
        "MISSED_DEADLINE_PERSISTENT",
        "RESOURCE_EXHAUSTED_TRANSIENT",
        "RESOURCE_EXHAUSTED_PERSISTENT",
        "DEAD_OBJECT",
    };
    if (!result) return NNCONV_OK;
    fail(error, NNCONV_NNAPI_FAILED, "%s failed with %s (%d)", FUNCTION[id].symbol,
         (unsigned)result < COUNT(REASON) ? REASON[result] : "an unknown code", result);
    if (error) error->nnapi_result = result;
    return NNCONV_NNAPI_FAILED;
}

#define GET(api, name) ((Type##name)find(api, Id##name))
#define CALL(api, name, ...)                                                \
    (GET(api, name) ? outcome(Id##name, GET(api, name)(__VA_ARGS__), error) \
                    : absent(Id##name, error))
/* For a setting that an older runtime can do without. */
#define OFFER(api, name, ...) (GET(api, name) ? CALL(api, name, __VA_ARGS__) : NNCONV_OK)
#define RELEASE(api, name, object)                              \
    do {                                                        \
        if ((object) && GET(api, name)) GET(api, name)(object); \
        (object) = NULL;                                        \
    } while (0)

BUILT_SMALL static nnconv_status open_nnapi(nnapi *api, const nnconv_options *options,
                                            nnconv_error *error) {
    const char *path = options && options->library ? options->library : "libneuralnetworks.so";
    api->library = dlopen(path, RTLD_LAZY);
    if (!api->library) return fail(error, NNCONV_UNAVAILABLE, "cannot load NNAPI: %s", dlerror());
    if (GET(api, Compilation_create)) return NNCONV_OK;
    const any_function get_table = symbol_of(api->library, "ANeuralNetworks_getSLDriverImpl");
    if (get_table) api->table = ((const support_library *(*)(void))get_table)();
    if (!api->table) return fail(error, NNCONV_UNAVAILABLE, "%s is not an NNAPI library", path);
    return NNCONV_OK;
}

static int64_t runtime_level(nnapi *api) {
    if (GET(api, _getRuntimeFeatureLevel)) return GET(api, _getRuntimeFeatureLevel)();
    if (GET(api, Compilation_setPriority)) return 30;
    if (GET(api, _getDeviceCount)) return 29;
    return GET(api, Model_relaxComputationFloat32toFloat16) ? 28 : 27;
}

static int feature_number(int64_t level) {
    return (int)(level > 1000000 ? level - 1000000 : level - 26);
}

static nnconv_status require_level(const nnconv_program *program, const char *who, int64_t level,
                                   nnconv_error *error) {
    const uint32_t needed = header_of(program)->level;
    if (level >= needed) return NNCONV_OK;
    return fail(error, NNCONV_UNAVAILABLE,
                "the program needs API level %d (NNAPI feature level %d), but %s has feature "
                "level %d; convert the model with a lower --api-level",
                nnconv_api_level(program), feature_number(needed), who, feature_number(level));
}

/* ================================ Models ================================ */

/* The memory of one of a model's inputs or outputs. */
typedef struct {
    size_t size;
    void *own;        /* for a port */
    void *now;        /* What NNAPI reads or writes in this run. */
    void *bound[2];   /* What it was when each execution was made. */
    const void *seen; /* The caller's buffer in the run before. */
    bool has_moved;
} end_memory;

typedef struct {
    nnconv_port port;
    uint32_t shape[MAX_RANK];
} sized_output;

/* An execution is bound to its buffers, and those of the states swap, so two take turns. */
typedef struct {
    handle *models, compilation, burst, executions[2];
    int last_execution;
    uint32_t end_count;
    end_memory *ends;
    uint32_t *sizes; /* What the counts were in the last run. */
    sized_output *outputs;
} compiled_entry;

typedef struct {
    nnconv_buffer current;
    void *spare;
    bool is_pinned;
} state_memory;

struct nnconv_session {
    const nnconv_program *program, *last_entry;
    nnconv_options options; /* Its strings are the caller's, and are read only at the start. */
    char *cache_dir, device_names[256];
    nnapi api;
    handle *devices, *memories;
    uint32_t device_count;
    int64_t device_level;
    size_t memory_count;
    bool reusable, passes_descriptor, names_devices;
    uint64_t digest, runs;
    compiled_entry *entries;
    state_memory *states;
    uint8_t *scratch[2];
    nnconv_timing timing;
};

/* NNAPI keeps offsets in 32 bits, so a memory begins at every 2 GB, and reaches almost 4. */
#define MEMORY_STRIDE ((size_t)1 << 31)
#define MEMORY_REACH ((size_t)0xFFFF0000)

static nnconv_status set_constant(nnconv_session *session, handle model, int32_t index,
                                  const uint8_t *value, size_t size, nnconv_error *error) {
    const nnconv_program *program = session->program;
    nnapi *api = &session->api;
    if (size > SMALL_VALUE && session->passes_descriptor) {
        const size_t place = (size_t)(value - (const uint8_t *)program->mapping);
        const size_t offset = place % MEMORY_STRIDE, start = place - offset;
        const size_t rest = program->mapping_size - start;
        const size_t reach = rest < MEMORY_REACH ? rest : MEMORY_REACH;
        const uint64_t in_file = (uint64_t)program->mapping_offset + start;
        handle *memory = &session->memories[place / MEMORY_STRIDE];
        if (within(offset, size, reach) && in_file == (size_t)in_file) {
            if (!*memory)
                TRY(CALL(api, Memory_createFromFd, reach, PROT_READ, program->descriptor,
                         (size_t)in_file, memory));
            return CALL(api, Model_setOperandValueFromMemory, model, index, *memory, offset, size);
        }
    }
    return CALL(api, Model_setOperandValue, model, index, value, size);
}

static nnconv_status add_operand(nnconv_session *session, const handle *models, handle model,
                                 int32_t index, const operand_row *operand, nnconv_error *error) {
    const nnconv_program *program = session->program;
    nnapi *api = &session->api;
    const type_row *row = ROW(program, TYPE, type_row, operand->type);
    const uint32_t *shape = row->shape.count ? words(program, row->shape.first) : NULL;
    const nnapi_type type = {(int32_t)row->code, row->shape.count, shape, row->scale,
                             row->zero_point};
    const nnapi_scales scales = {row->axis, row->scales.count, words(program, row->scales.first)};
    TRY(CALL(api, Model_addOperand, model, &type));
    if (row->code == PER_CHANNEL_CODE)
        TRY(CALL(api, Model_setOperandSymmPerChannelQuantParams, model, index, &scales));
    switch (operand->source) {
    case CONSTANT:
        return set_constant(session, model, index, value_at(program, operand->value),
                            size_of_type(program, row), error);
    case PACKED:
        return CALL(api, Model_setOperandValue, model, index,
                    program->weights[operand->value.low].values, size_of_type(program, row));
    case OMITTED: return CALL(api, Model_setOperandValue, model, index, NULL, 0);
    case FROM_MODEL:
        return CALL(api, Model_setOperandValueFromModel, model, index, models[operand->value.low]);
    default: return NNCONV_OK;
    }
}

BUILT_SMALL static nnconv_status build_model(nnconv_session *session, handle *models,
                                             uint32_t number, nnconv_error *error) {
    const nnconv_program *program = session->program;
    nnapi *api = &session->api;
    const model_row *row = ROW(program, MODL, model_row, number);
    TRY(CALL(api, Model_create, &models[number]));
    const handle model = models[number];
    for (uint32_t index = 0; index < row->operands.count; index++)
        TRY(add_operand(session, models, model, (int32_t)index, operand_of(program, row, index),
                        error));
    for (uint32_t index = 0; index < row->operations.count; index++) {
        const operation_row *operation = operation_of(program, row, index);
        const connections ends = operation->ends;
        const uint32_t *list = words(program, ends.list);
        TRY(CALL(api, Model_addOperation, model, (int32_t)operation->code, ends.inputs, list,
                 ends.outputs, list + ends.inputs));
    }
    const uint32_t *list = words(program, row->ends.list);
    TRY(CALL(api, Model_identifyInputsAndOutputs, model, row->ends.inputs, list, row->ends.outputs,
             list + row->ends.inputs));
    if (row->flags & RELAXED_MODEL || session->options.relax_float16)
        TRY(OFFER(api, Model_relaxComputationFloat32toFloat16, model, true));
    return CALL(api, Model_finish, model);
}

/* The entry's own model, and the bodies that it reaches. */
BUILT_SMALL static nnconv_status build_models(nnconv_session *session, const nnconv_program *entry,
                                              nnconv_error *error) {
    compiled_entry *compiled = &session->entries[entry->number];
    const uint32_t last = entry->entry->model;
    nnconv_status status = NNCONV_OK;
    bool *is_needed;
    ALLOCATE(compiled->models, entry->row_count[MODL], sizeof(handle));
    ALLOCATE(is_needed, (size_t)last + 1, sizeof(bool));
    is_needed[last] = true;
    for (uint32_t number = last; number; number--) {
        const model_row *model = ROW(entry, MODL, model_row, number);
        for (uint32_t index = 0; is_needed[number] && index < model->operands.count; index++)
            if (operand_of(entry, model, index)->source == FROM_MODEL)
                is_needed[operand_of(entry, model, index)->value.low] = true;
    }
    for (uint32_t number = 0; !status && number <= last; number++)
        if (is_needed[number]) status = build_model(session, compiled->models, number, error);
    free(is_needed);
    return status;
}

static nnconv_status check_options(const nnconv_program *program, const nnconv_options *options,
                                   nnconv_error *error) {
    if ((unsigned)options->preference > NNCONV_SUSTAINED_SPEED ||
        (unsigned)options->priority > NNCONV_HIGH_PRIORITY)
        return fail(error, NNCONV_BAD_INPUT, "the preference or the priority is out of range");
    if (options->relax_float16 && program->entry->flags & CARRIES_INTEGERS)
        return fail(error, NNCONV_BAD_INPUT,
                    "this program carries integers in float32, which float16 would round");
    return NNCONV_OK;
}

/* Leaves the session for its caller to free, even on failure. */
BUILT_SMALL static nnconv_status start_session(const nnconv_program *program,
                                               const nnconv_options *options,
                                               nnconv_session **result, nnconv_error *error) {
    ALLOCATE(*result, 1, sizeof(nnconv_session));
    nnconv_session *session = *result;
    session->program = program;
    session->timing = (nnconv_timing){NNCONV_NOT_MEASURED, NNCONV_NOT_MEASURED};
    if (options) session->options = *options;
    TRY(check_file(program, error));
    TRY(check_options(program, &session->options, error));
    TRY(open_nnapi(&session->api, options, error));
    if (header_of(program)->level > 27)
        TRY(require_level(program, "this runtime", runtime_level(&session->api), error));
    session->memory_count = program->mapping_size / MEMORY_STRIDE + 1;
    ALLOCATE(session->memories, session->memory_count, sizeof(handle));
    ALLOCATE(session->entries, program->entry_count, sizeof(compiled_entry));
    /* Below Android 12, SELinux may deny a driver the file, and NNAPI then runs on the CPU. */
    session->passes_descriptor = program->descriptor >= 0 && runtime_level(&session->api) >= 31;
    session->names_devices =
        options && (options->device || (options->devices && *options->devices));
    return NNCONV_OK;
}

/* ================================ Devices ================================ */

BUILT_SMALL static nnconv_status describe_device(nnapi *api, uint32_t index, handle *device,
                                                 nnconv_device *facts, nnconv_error *error) {
    TRY(CALL(api, _getDevice, index, device));
    TRY(CALL(api, Device_getName, *device, &facts->name));
    TRY(CALL(api, Device_getVersion, *device, &facts->version));
    TRY(CALL(api, Device_getType, *device, &facts->type));
    return CALL(api, Device_getFeatureLevel, *device, &facts->feature_level);
}

/* Adds the device of this name, or all for NULL. NNAPI takes each only once. */
BUILT_SMALL static nnconv_status add_devices(nnconv_session *session, const char *wanted,
                                             uint32_t count, nnconv_error *error) {
    char names[256] = "";
    bool is_found = false;
    for (uint32_t index = 0; index < count; index++) {
        nnconv_device facts;
        handle device;
        uint32_t place = 0;
        TRY(describe_device(&session->api, index, &device, &facts, error));
        list_name(names, sizeof names, facts.name);
        if (wanted && strcmp(wanted, facts.name)) continue;
        is_found = true;
        while (place < session->device_count && session->devices[place] != device) place++;
        if (place < session->device_count || place == count) continue;
        session->devices[session->device_count++] = device;
        list_name(session->device_names, sizeof session->device_names, facts.name);
        /* The reference device reports 1000, which means the runtime's own level. */
        if (facts.feature_level == 1000) facts.feature_level = runtime_level(&session->api);
        if (facts.feature_level > session->device_level)
            session->device_level = facts.feature_level;
    }
    if (is_found) return NNCONV_OK;
    return fail(error, NNCONV_UNAVAILABLE, "there is no device '%s'; there are: %s",
                wanted ? wanted : "", names);
}

/* The named devices, or else all. */
BUILT_SMALL static nnconv_status choose_devices(nnconv_session *session, nnconv_error *error) {
    const nnconv_options *options = &session->options;
    uint32_t count = 0;
    TRY(CALL(&session->api, _getDeviceCount, &count));
    if (!count) return fail(error, NNCONV_UNAVAILABLE, "this NNAPI has no device");
    ALLOCATE(session->devices, count, sizeof(handle));
    if (options->device || !session->names_devices)
        TRY(add_devices(session, options->device, count, error));
    for (const char *const *name = options->devices; name && *name; name++)
        TRY(add_devices(session, *name, count, error));
    return NNCONV_OK;
}

BUILT_SMALL nnconv_status nnconv_list_devices(const nnconv_options *options, nnconv_device *devices,
                                              uint32_t capacity, uint32_t *count,
                                              nnconv_error *error) {
    nnapi api = {0};
    handle device;
    *count = 0;
    TRY(open_nnapi(&api, options, error));
    TRY(OFFER(&api, _getDeviceCount, count));
    for (uint32_t index = 0; index < *count && index < capacity; index++)
        TRY(describe_device(&api, index, &device, &devices[index], error));
    return NNCONV_OK;
}

BUILT_SMALL nnconv_status nnconv_supported_operations(const nnconv_program *program,
                                                      const nnconv_options *options,
                                                      bool *supported, nnconv_error *error) {
    nnconv_session *session = NULL;
    nnconv_status status = start_session(program, options, &session, error);
    if (!status) status = build_models(session, program, error);
    if (!status) status = choose_devices(session, error);
    if (!status)
        status = CALL(&session->api, Model_getSupportedOperationsForDevices,
                      session->entries[program->number].models[program->entry->model],
                      session->devices, session->device_count, supported);
    nnconv_session_free(session);
    return status;
}

/* ================================ Sessions ================================ */

/* Two programs with one token would get each other's compiled model, so 32 bits are too few. */
static nnconv_status set_caching(nnconv_session *session, const nnconv_program *entry,
                                 nnconv_error *error) {
    if (!session->digest) {
        uint64_t digest = 0xCBF29CE484222325; /* FNV-1a */
        for (size_t index = 0; index < entry->size; index++)
            digest = (digest ^ entry->data[index]) * 0x100000001B3;
        session->digest = digest;
    }
    const uint64_t variant = (uint64_t)entry->number << 1 | session->options.relax_float16;
    const uint64_t token[4] = {session->digest, entry->size, variant, entry->checksum};
    return OFFER(&session->api, Compilation_setCaching, session->entries[entry->number].compilation,
                 session->cache_dir, token);
}

/* Whether NNAPI is told the devices, and so may fall back to no other. */
static bool compiles_for_devices(const nnconv_session *session) {
    return session->names_devices || session->device_count == 1 || session->api.table;
}

BUILT_SMALL static nnconv_status settle_options(nnconv_session *session, nnconv_error *error) {
    nnconv_options *options = &session->options;
    nnapi *api = &session->api;
    if (options->cache_dir) {
        ALLOCATE(session->cache_dir, strlen(options->cache_dir) + 1, 1);
        memcpy(session->cache_dir, options->cache_dir, strlen(options->cache_dir));
    }
    session->reusable = GET(api, Execution_setReusable) != NULL;
    if (session->names_devices || GET(api, _getDeviceCount)) TRY(choose_devices(session, error));
    if (session->device_count != 1) {
        if ((options->compile_timeout_ns || options->timeout_ns) && GET(api, Execution_setTimeout))
            return fail(error, NNCONV_BAD_INPUT, "NNAPI keeps a timeout only on one named device");
        options->measure_timing = false;
    }
    if (!compiles_for_devices(session)) return NNCONV_OK;
    const bool names_one = session->names_devices && session->device_count == 1;
    return require_level(session->program, names_one ? session->device_names : "the best device",
                         session->device_level, error);
}

BUILT_SMALL static nnconv_status compile(nnconv_session *session, const nnconv_program *entry,
                                         nnconv_error *error) {
    static const int PRIORITY_CODE[] = {0, 90, 100, 110};
    const nnconv_options *options = &session->options;
    compiled_entry *compiled = &session->entries[entry->number];
    const handle model = compiled->models[entry->entry->model];
    nnapi *api = &session->api;
    if (compiles_for_devices(session))
        TRY(CALL(api, Compilation_createForDevices, model, session->devices, session->device_count,
                 &compiled->compilation));
    else TRY(CALL(api, Compilation_create, model, &compiled->compilation));
    const handle compilation = compiled->compilation;
    if (options->preference)
        TRY(CALL(api, Compilation_setPreference, compilation, (int32_t)options->preference - 1));
    if (options->priority)
        TRY(OFFER(api, Compilation_setPriority, compilation, PRIORITY_CODE[options->priority]));
    if (options->compile_timeout_ns)
        TRY(OFFER(api, Compilation_setTimeout, compilation, options->compile_timeout_ns));
    if (session->cache_dir) TRY(set_caching(session, entry, error));
    const nnconv_status status = CALL(api, Compilation_finish, compilation);
    if (status && error && session->names_devices) {
        const size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used,
                 " on device '%s'; choose another, or name none", session->device_names);
    }
    if (status || options->no_burst || !GET(api, Burst_create)) return status;
    return CALL(api, Burst_create, compilation, &compiled->burst);
}

BUILT_SMALL static nnconv_status allocate_buffers(compiled_entry *compiled,
                                                  const nnconv_program *entry,
                                                  nnconv_error *error) {
    ALLOCATE(compiled->sizes, entry->details.counts, sizeof(uint32_t));
    ALLOCATE(compiled->outputs, entry->entry->outputs, sizeof(sized_output));
    ALLOCATE(compiled->ends, end_count(entry), sizeof(end_memory));
    compiled->end_count = end_count(entry);
    for (uint32_t end = 0; end < compiled->end_count; end++)
        compiled->ends[end].size = size_of_type(entry, type_of_end(entry, end));
    for (const crossing *way = entry->ports; way < entry->ports + port_count(entry); way++) {
        if (!way->operand) continue;
        end_memory *memory = &compiled->ends[way->end];
        ALLOCATE(memory->own, memory->size, 1);
        memory->now = memory->own;
    }
    for (uint32_t index = 0; index < entry->details.constants.count; index++)
        compiled->ends[end_of_constant(entry, index)].now =
            (void *)value_at(entry, constant_offset(entry, index));
    return NNCONV_OK;
}

/* It reads nothing from the file, which may have been cut. */
BUILT_SMALL static void free_entry(nnconv_session *session, compiled_entry *compiled) {
    nnapi *api = &session->api;
    RELEASE(api, Execution_free, compiled->executions[0]);
    RELEASE(api, Execution_free, compiled->executions[1]);
    RELEASE(api, Burst_free, compiled->burst);
    RELEASE(api, Compilation_free, compiled->compilation);
    for (size_t number = session->program->row_count[MODL]; compiled->models && number--;)
        RELEASE(api, Model_free, compiled->models[number]);
    for (uint32_t end = 0; end < compiled->end_count; end++) free(compiled->ends[end].own);
    free(compiled->ends);
    free(compiled->outputs);
    free(compiled->sizes);
    free(compiled->models);
    memset(compiled, 0, sizeof *compiled);
}

nnconv_status nnconv_compile(nnconv_session *session, const nnconv_program *entry,
                             nnconv_error *error) {
    if (!entry || entry->first != session->program->first)
        return fail(error, NNCONV_BAD_INPUT, "the entry is not of the session's program");
    TRY(check_file(entry, error));
    compiled_entry *compiled = &session->entries[entry->number];
    if (compiled->compilation) return NNCONV_OK;
    nnconv_status status = build_models(session, entry, error);
    if (!status) status = compile(session, entry, error);
    if (!status) status = allocate_buffers(compiled, entry, error);
    if (status) free_entry(session, compiled);
    return status;
}

BUILT_SMALL static nnconv_status allocate_shared(nnconv_session *session, nnconv_error *error) {
    const nnconv_program *program = session->program->first;
    ALLOCATE(session->scratch[0], program->scratch_size, 1);
    ALLOCATE(session->scratch[1], program->scratch_size, 1);
    ALLOCATE(session->states, program->state_count, sizeof(state_memory));
    for (uint32_t index = 0; index < program->state_count; index++) {
        state_memory *state = &session->states[index];
        state->current.size = program->states[index].size;
        ALLOCATE(state->current.data, state->current.size, 1);
        ALLOCATE(state->spare, state->current.size, 1);
    }
    nnconv_reset(session);
    return NNCONV_OK;
}

nnconv_status nnconv_session_create(const nnconv_program *program, const nnconv_options *options,
                                    nnconv_session **session, nnconv_error *error) {
    nnconv_status status = start_session(program, options, session, error);
    if (!status) status = settle_options(*session, error);
    if (!status) status = allocate_shared(*session, error);
    if (!status && program->entry_count == 1) status = nnconv_compile(*session, program, error);
    if (status) {
        nnconv_session_free(*session);
        *session = NULL;
    }
    return status;
}

BUILT_SMALL const char *nnconv_ignored_option(nnconv_session *session, uint32_t index) {
    const nnconv_options *options = &session->options;
    const struct {
        const char *name;
        bool is_set;
        int function;
    } rows[] = {
        {"priority", options->priority, IdCompilation_setPriority},
        {"compile_timeout_ns", options->compile_timeout_ns, IdCompilation_setTimeout},
        {"timeout_ns", options->timeout_ns, IdExecution_setTimeout},
        {"loop_timeout_ns", options->loop_timeout_ns, IdExecution_setLoopTimeout},
        {"cache_dir", options->cache_dir, IdCompilation_setCaching},
        {"relax_float16", options->relax_float16, IdModel_relaxComputationFloat32toFloat16},
    };
    for (size_t row = 0; row < COUNT(rows); row++) {
        if (!rows[row].is_set || find(&session->api, rows[row].function)) continue;
        if (!index) return rows[row].name;
        index--;
    }
    return NULL;
}

BUILT_SMALL void nnconv_session_free(nnconv_session *session) {
    if (!session) return;
    for (uint32_t number = 0; session->entries && number < session->program->entry_count; number++)
        free_entry(session, &session->entries[number]);
    for (size_t number = 0; session->memories && number < session->memory_count; number++)
        RELEASE(&session->api, Memory_free, session->memories[number]);
    for (uint32_t index = 0; session->states && index < session->program->state_count; index++) {
        free(session->states[index].current.data);
        free(session->states[index].spare);
    }
    free(session->states);
    free(session->entries);
    free(session->scratch[0]);
    free(session->scratch[1]);
    free(session->cache_dir);
    free(session->devices);
    free(session->memories);
    free(session);
}

/* ================================ Runs ================================ */

static nnconv_status create_execution(nnconv_session *session, const nnconv_program *entry,
                                      int turn, nnconv_error *error) {
    const nnconv_options *options = &session->options;
    compiled_entry *compiled = &session->entries[entry->number];
    const uint32_t inputs = entry->model->ends.inputs;
    nnapi *api = &session->api;
    TRY(CALL(api, Execution_create, compiled->compilation, &compiled->executions[turn]));
    const handle execution = compiled->executions[turn];
    if (session->reusable) TRY(CALL(api, Execution_setReusable, execution, true));
    if (options->measure_timing) TRY(CALL(api, Execution_setMeasureTiming, execution, true));
    if (options->timeout_ns) TRY(OFFER(api, Execution_setTimeout, execution, options->timeout_ns));
    if (options->loop_timeout_ns)
        TRY(OFFER(api, Execution_setLoopTimeout, execution, options->loop_timeout_ns));
    for (uint32_t end = 0; end < compiled->end_count; end++) {
        end_memory *memory = &compiled->ends[end];
        memory->bound[turn] = memory->now;
        if (end < inputs)
            TRY(CALL(api, Execution_setInput, execution, (int32_t)end, NULL, memory->now,
                     memory->size));
        else
            TRY(CALL(api, Execution_setOutput, execution, (int32_t)(end - inputs), NULL,
                     memory->now, memory->size));
    }
    return NNCONV_OK;
}

static bool is_bound(const compiled_entry *compiled, int turn) {
    for (uint32_t end = 0; end < compiled->end_count; end++)
        if (compiled->ends[end].bound[turn] != compiled->ends[end].now) return false;
    return compiled->executions[turn] != NULL;
}

static nnconv_status compute(nnapi *api, handle execution, handle burst, nnconv_error *error) {
    handle event = NULL;
    if (burst) return CALL(api, Execution_burstCompute, execution, burst);
    if (GET(api, Execution_compute)) return CALL(api, Execution_compute, execution);
    TRY(CALL(api, Execution_startCompute, execution, &event));
    const nnconv_status status = CALL(api, Event_wait, event);
    RELEASE(api, Event_free, event);
    return status;
}

static nnconv_status execute(nnconv_session *session, const nnconv_program *entry,
                             nnconv_error *error) {
    enum { ON_HARDWARE, IN_DRIVER };
    compiled_entry *compiled = &session->entries[entry->number];
    nnapi *api = &session->api;
    nnconv_timing *timing = &session->timing;
    nnconv_status status = NNCONV_OK;
    if (!is_bound(compiled, compiled->last_execution)) {
        const int turn = compiled->last_execution ^= 1;
        if (!is_bound(compiled, turn)) {
            RELEASE(api, Execution_free, compiled->executions[turn]);
            status = create_execution(session, entry, turn, error);
        }
    }
    handle *execution = &compiled->executions[compiled->last_execution];
    if (!status) status = compute(api, *execution, compiled->burst, error);
    if (!status && session->options.measure_timing) {
        status = CALL(api, Execution_getDuration, *execution, ON_HARDWARE, &timing->on_hardware_ns);
        if (!status)
            status = CALL(api, Execution_getDuration, *execution, IN_DRIVER, &timing->in_driver_ns);
    }
    if (status || !session->reusable) RELEASE(api, Execution_free, *execution);
    return status;
}

/* Apply a port's steps. `role` is what the caller knows it as. */
static nnconv_status cross(nnconv_session *session, const crossing *way, const char *role,
                           const uint8_t *from, uint8_t *goal, nnconv_error *error) {
    const nnconv_program *program = session->program;
    if (way->keeps_bytes && from == goal) return NNCONV_OK;
    form array = way->is_input ? form_of_port(&way->port) : form_of_type(program, way->operand),
         next;
    const step_row *steps = ROW(program, STEP, step_row, way->steps.first);
    uint32_t count = way->steps.count;
    /* Reshapes at the end move nothing, so the step before them writes the goal. */
    while (count && steps[count - 1].kind == RESHAPE && !way->meets_empty) count--;
    for (const step_row *step = steps; step < steps + count; step++, array = next) {
        uint8_t *to =
            step + 1 == steps + count ? goal : session->scratch[from == session->scratch[0]];
        const uint8_t *misfit = NULL;
        form_after(program, step, &array, &next);
        if (!element_count(&next) || (step->kind == RESHAPE && element_count(&array))) continue;
        if (step->kind == RESHAPE) memset(to, 0, byte_count(&next));
        else if (step->kind == TRANSPOSE)
            transpose(words(program, step->list.first), &array, from, &next, to);
        else misfit = convert_elements(step, &array, from, &next, to, way->is_input);
        if (misfit)
            return fail(error, NNCONV_BAD_INPUT, "%s '%s' has the value %.17g, which does not fit",
                        role, way->port.name, load_real(misfit, array.type));
        from = to;
    }
    if (from != goal && element_count(&array)) memcpy(goal, from, byte_count(&array));
    return NNCONV_OK;
}

NOT_INLINED static nnconv_status check_size(const crossing *way, const char *role,
                                            const nnconv_buffer *buffer, nnconv_error *error) {
    const size_t size = buffer->data ? buffer->size : 0;
    if (size == way->port.size) return NNCONV_OK;
    return fail(error, NNCONV_BAD_INPUT, "%s '%s' must have %zu bytes, but has %zu", role,
                way->port.name, way->port.size, size);
}

static bool overlaps(const nnconv_buffer *buffer, const nnconv_buffer *others, uint32_t count) {
    const uintptr_t start = (uintptr_t)buffer->data;
    for (uint32_t index = 0; index < count; index++) {
        const uintptr_t other = (uintptr_t)others[index].data;
        if (&others[index] != buffer && other < start + buffer->size &&
            start < other + others[index].size)
            return true;
    }
    return false;
}

/* Gives what NNAPI will use for a port: the caller's buffer if it can, or else ours. To follow one
 * that moves would cost a new execution in each run, which is more than its copy. */
NOT_INLINED static void *choose_memory(const nnconv_session *session, compiled_entry *compiled,
                                       const crossing *way, void *offered) {
    end_memory *memory = &compiled->ends[way->end];
    if (session->reusable && memory->seen && memory->seen != offered) memory->has_moved = true;
    memory->seen = offered;
    const bool is_aligned = (uintptr_t)offered % ELEMENT_SIZE[way->port.type] == 0;
    return memory->now = offered && way->keeps_bytes && is_aligned && !memory->has_moved
                             ? offered
                             : memory->own;
}

static nnconv_status take_inputs(nnconv_session *session, const nnconv_program *entry,
                                 const nnconv_buffer *inputs, nnconv_error *error) {
    for (uint32_t index = 0; index < entry->entry->inputs; index++) {
        const crossing *way = &entry->ports[index];
        TRY(check_size(way, "input", &inputs[index], error));
        if (!way->operand) continue;
        void *goal =
            choose_memory(session, &session->entries[entry->number], way, inputs[index].data);
        TRY(cross(session, way, "input", inputs[index].data, goal, error));
    }
    return NNCONV_OK;
}

static nnconv_status take_noise(nnconv_session *session, const nnconv_program *entry,
                                const nnconv_buffer *noise, nnconv_error *error) {
    for (uint32_t index = 0; index < entry->details.noise; index++) {
        const crossing *way = &noise_of(entry)[index];
        void *goal = session->entries[entry->number].ends[way->end].own;
        void *from = noise ? noise[index].data : NULL;
        if (from) {
            TRY(check_size(way, "input", &noise[index], error));
        } else {
            from = way->keeps_bytes ? goal : session->scratch[0];
            draw(random_word(random_word(session->options.seed, session->runs), index),
                 way->details.flags & NORMAL_NOISE, from, way->port.size / sizeof(float));
        }
        TRY(cross(session, way, "input", from, goal, error));
    }
    return NNCONV_OK;
}

static nnconv_status place_results(nnconv_session *session, const nnconv_program *entry,
                                   const nnconv_buffer *inputs, const nnconv_buffer *outputs,
                                   nnconv_error *error) {
    compiled_entry *compiled = &session->entries[entry->number];
    for (uint32_t index = 0; index < entry->entry->outputs; index++) {
        const nnconv_buffer *buffer = &outputs[index];
        TRY(check_size(&outputs_of(entry)[index], "output", buffer, error));
        const bool is_shared = outputs == inputs ||
                               overlaps(buffer, inputs, entry->entry->inputs) ||
                               overlaps(buffer, outputs, entry->entry->outputs);
        choose_memory(session, compiled, &outputs_of(entry)[index],
                      is_shared ? NULL : buffer->data);
    }
    for (uint32_t index = 0; index < entry->entry->states.count; index++) {
        const state_memory *state = &session->states[state_number(entry, index)];
        compiled->ends[end_before_state(entry, index)].now = state->current.data;
        compiled->ends[end_after_state(entry, index)].now = state->spare;
    }
    return NNCONV_OK;
}

static nnconv_status read_counts(nnconv_session *session, const nnconv_program *entry,
                                 nnconv_error *error) {
    compiled_entry *compiled = &session->entries[entry->number];
    for (uint32_t index = 0; index < entry->details.counts; index++) {
        const crossing *way = &counts_of(entry)[index];
        int32_t size;
        TRY(cross(session, way, "output", compiled->ends[way->end].own, (uint8_t *)&size, error));
        if (size < 0)
            return fail(error, NNCONV_BAD_INPUT,
                        "with these inputs, tensor '%s' has the size %d: the sizes that the data "
                        "gives do not suit its operator",
                        way->port.name, (int)size);
        if ((uint32_t)size > way->details.bound)
            return fail(error, NNCONV_BAD_INPUT,
                        "with these inputs, tensor '%s' exceeds its bound of %u; convert the model "
                        "with a bound of at least %d (--bound)",
                        way->port.name, (unsigned)way->details.bound, (int)size);
        compiled->sizes[index] = (uint32_t)size;
    }
    return NNCONV_OK;
}

static nnconv_status give_outputs(nnconv_session *session, const nnconv_program *entry,
                                  const nnconv_buffer *outputs, nnconv_error *error) {
    compiled_entry *compiled = &session->entries[entry->number];
    for (uint32_t index = 0; index < entry->entry->outputs; index++) {
        const crossing *way = &outputs_of(entry)[index];
        sized_output *sized = &compiled->outputs[index];
        TRY(cross(session, way, "output", compiled->ends[way->end].now, outputs[index].data,
                  error));
        sized->port = way->port;
        if (!way->port.varying_axes) continue;
        const uint32_t *trims = words(entry, way->details.trims.first);
        form array = form_of_port(&way->port);
        for (uint32_t place = 0; place + 1 < way->details.trims.count; place += 2)
            array.shape[trims[place]] = compiled->sizes[trims[place + 1]];
        sized->port.shape = memcpy(sized->shape, array.shape, array.rank * sizeof(uint32_t));
        sized->port.size = byte_count(&array);
        if (sized->port.size) trim(&way->port, array.shape, outputs[index].data);
    }
    return NNCONV_OK;
}

NOT_INLINED static void take_up_spare(state_memory *state) {
    void *written = state->spare;
    if (state->is_pinned) {
        memcpy(state->current.data, written, state->current.size);
    } else {
        state->spare = state->current.data;
        state->current.data = written;
    }
}

nnconv_status nnconv_run_entry(nnconv_session *session, const nnconv_program *entry,
                               const nnconv_buffer *inputs, const nnconv_buffer *noise,
                               const nnconv_buffer *outputs, nnconv_error *error) {
    session->last_entry = NULL;
    TRY(nnconv_compile(session, entry, error));
    TRY(take_inputs(session, entry, inputs, error));
    TRY(take_noise(session, entry, noise, error));
    TRY(place_results(session, entry, inputs, outputs, error));
    TRY(execute(session, entry, error));
    TRY(check_file(entry, error));
    TRY(read_counts(session, entry, error));
    TRY(give_outputs(session, entry, outputs, error));
    for (uint32_t index = 0; index < entry->entry->states.count; index++)
        take_up_spare(&session->states[state_number(entry, index)]);
    session->runs++;
    session->last_entry = entry;
    return NNCONV_OK;
}

nnconv_status nnconv_run(nnconv_session *session, const nnconv_buffer *inputs,
                         const nnconv_buffer *outputs, nnconv_error *error) {
    return nnconv_run_entry(session, session->program, inputs, NULL, outputs, error);
}

const nnconv_port *nnconv_last_output(const nnconv_session *session, uint32_t index) {
    const nnconv_program *entry = session->last_entry;
    if (!entry || index >= entry->entry->outputs) return NULL;
    return &session->entries[entry->number].outputs[index].port;
}

nnconv_timing nnconv_last_timing(const nnconv_session *session) { return session->timing; }

/* ================================ State ================================ */

void nnconv_reset(nnconv_session *session) {
    const nnconv_program *program = session->program;
    /* The next run reports it. */
    if (check_file(program, NULL)) return;
    session->runs = 0;
    for (uint32_t index = 0; index < program->state_count; index++)
        memcpy(session->states[index].current.data, program->states[index].initial,
               program->states[index].size);
}

nnconv_status nnconv_get_state(nnconv_session *session, const nnconv_buffer *states,
                               nnconv_error *error) {
    const nnconv_program *program = session->program;
    TRY(check_file(program, error));
    for (uint32_t index = 0; index < program->state_count; index++) {
        const crossing *way = &program->states[index].out;
        if (!states[index].data) continue;
        TRY(check_size(way, "state", &states[index], error));
        TRY(cross(session, way, "state", session->states[index].current.data, states[index].data,
                  error));
    }
    return NNCONV_OK;
}

nnconv_status nnconv_set_state(nnconv_session *session, const nnconv_buffer *states,
                               nnconv_error *error) {
    const nnconv_program *program = session->program;
    TRY(check_file(program, error));
    for (uint32_t index = 0; index < program->state_count; index++) {
        const crossing *way = &program->states[index].in;
        if (!states[index].data) continue;
        TRY(check_size(way, "state", &states[index], error));
        TRY(cross(session, way, "state", states[index].data, session->states[index].spare, error));
    }
    for (uint32_t index = 0; index < program->state_count; index++)
        if (states[index].data) take_up_spare(&session->states[index]);
    return NNCONV_OK;
}

const nnconv_buffer *nnconv_state(nnconv_session *session, uint32_t index) {
    if (index >= session->program->state_count) return NULL;
    session->states[index].is_pinned = true;
    return &session->states[index].current;
}
