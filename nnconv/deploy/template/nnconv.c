/* The loader of .nnapi files. It is one file so that an app can drop it in. Its parts, in order:
 * errors, the file, boundary steps, programs, NNAPI's functions, models, sessions, devices. */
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
#else
#define PRINTF_LIKE
#define NOT_INLINED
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

#define REQUIRE(condition, damage)                                                     \
    do {                                                                               \
        if (!(condition))                                                              \
            return fail(error, NNCONV_BAD_PROGRAM, "the file is damaged: %s", damage); \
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

enum { VERSION = 1, MAX_RANK = 64, SMALL_VALUE = 128, OPERATION_CODES = 106 };
enum { REQUIRED_SECTION = 1, RELAXED_MODEL = 1, CARRIES_INTEGERS = 1 };
enum { COMPUTED, CONSTANT, OMITTED, FROM_MODEL };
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

enum { ENTR, MODL, TYPE, OPND, OPER, PORT, STEP, STAT, WORD, TEXT, POOL, TABLES };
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
    const entry_row *entry;
    const model_row *model;
    nnconv_port *ports;  /* inputs, then outputs */
    size_t scratch_size; /* of the largest array between two steps */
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
    for (uint32_t index = 0; index < header_of(program)->sections; index++) {
        const section_row *section = section_at(program, index);
        const uint64_t offset = joined(section->offset), size = joined(section->size);
        int table = 0;
        while (table < TABLES && memcmp(section->tag, TABLE[table].tag, 4)) table++;
        if (table == TABLES && section->flags & REQUIRED_SECTION)
            return too_new(error, "list of sections");
        REQUIRE(within(offset, size, program->size - 4) && offset % (table == POOL ? 64 : 8) == 0,
                "a section is out of place");
        if (table == TABLES) continue;
        REQUIRE(!program->rows[table], "a section is there twice");
        REQUIRE((size_t)size % TABLE[table].row_size == 0, "a section ends inside a record");
        program->rows[table] = program->data + offset;
        program->row_count[table] = (size_t)size / TABLE[table].row_size;
    }
    for (int table = 0; table < TABLES; table++)
        REQUIRE(program->rows[table], "a section is missing");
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

static form form_of_type(const nnconv_program *program, const type_row *type) {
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

static bool has_value(const nnconv_program *program, wide offset, size_t size) {
    return size && within(joined(offset), size, program->row_count[POOL]) &&
           offset.low % (size > SMALL_VALUE ? 64 : 4) == 0;
}

static const uint8_t *value_at(const nnconv_program *program, wide offset) {
    return ROW(program, POOL, uint8_t, (size_t)joined(offset));
}

static bool has_name(const nnconv_program *program, range name) {
    return within(name.first, (uint64_t)name.count + 1, program->row_count[TEXT]) &&
           !ROW(program, TEXT, char, name.first)[name.count];
}

static bool has_operands(const nnconv_program *program, const model_row *model, connections ends) {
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
        REQUIRE(operand->source <= FROM_MODEL &&
                    (operand->source == FROM_MODEL) == (type->code == MODEL_CODE),
                "an operand's source does not fit its type");
        if (operand->source == CONSTANT)
            REQUIRE(has_value(program, operand->value, size_of_type(program, type)),
                    "a constant is out of place");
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

/* ================================ Programs ================================ */

/* An "end" counts the entry model's inputs and then its outputs: each side's ports, then states. */
static const type_row *type_of_end(const nnconv_program *program, uint32_t end) {
    const uint32_t index = words(program, program->model->ends.list)[end];
    return ROW(program, TYPE, type_row, operand_of(program, program->model, index)->type);
}

static uint32_t end_of_port(const nnconv_program *program, uint32_t port) {
    return port < program->entry->inputs ? port : port + program->entry->states.count;
}

static uint32_t end_before_state(const nnconv_program *program, uint32_t state) {
    return program->entry->inputs + state;
}

static uint32_t end_after_state(const nnconv_program *program, uint32_t state) {
    return program->model->ends.inputs + program->entry->outputs + state;
}

static const port_row *port_at(const nnconv_program *program, uint32_t port) {
    return ROW(program, PORT, port_row, program->entry->first_port) + port;
}

static const state_row *state_at(const nnconv_program *program, uint32_t state) {
    return ROW(program, STAT, state_row, program->entry->states.first) + state;
}

/* The forms that a port's steps lead from and to; false if its own is impossible. */
static bool forms_of_port(const nnconv_program *program, uint32_t port, form *first, form *last) {
    const bool is_input = port < program->entry->inputs;
    const port_row *row = port_at(program, port);
    *(is_input ? last : first) =
        form_of_type(program, type_of_end(program, end_of_port(program, port)));
    return read_form(program, row->type, row->shape, is_input ? first : last);
}

static nnconv_status read_port(nnconv_program *program, uint32_t port, nnconv_error *error) {
    const port_row *row = port_at(program, port);
    form array, next, last;
    REQUIRE(has_name(program, row->name) && has_rows(program, STEP, row->steps) &&
                forms_of_port(program, port, &array, &last),
            "a port is not valid");
    program->ports[port] = (nnconv_port){
        ROW(program, TEXT, char, row->name.first),
        (nnconv_type)row->type,
        row->shape.count,
        words(program, row->shape.first),
        byte_count(port < program->entry->inputs ? &array : &last),
        row->scale,
        row->zero_point,
    };
    for (uint32_t index = 0; index < row->steps.count; index++, array = next) {
        REQUIRE(form_after(program, ROW(program, STEP, step_row, row->steps.first) + index, &array,
                           &next),
                "a step does not fit the one before it");
        if (index + 1 < row->steps.count && byte_count(&next) > program->scratch_size)
            program->scratch_size = byte_count(&next);
    }
    REQUIRE(array.type == last.type && array.rank == last.rank &&
                !memcmp(array.shape, last.shape, last.rank * sizeof(uint32_t)),
            "a port's steps do not fit its operand");
    return NNCONV_OK;
}

static nnconv_status read_entry(nnconv_program *program, nnconv_error *error) {
    const entry_row *entry = program->entry = program->rows[ENTR];
    REQUIRE(program->row_count[ENTR] && entry->model < program->row_count[MODL],
            "it has no entry point");
    const connections ends = (program->model = ROW(program, MODL, model_row, entry->model))->ends;
    const uint64_t ports = (uint64_t)entry->inputs + entry->outputs;
    REQUIRE(within(entry->first_port, ports, program->row_count[PORT]) &&
                has_rows(program, STAT, entry->states) &&
                ends.inputs == (uint64_t)entry->inputs + entry->states.count &&
                ends.outputs == (uint64_t)entry->outputs + entry->states.count,
            "the model does not have an operand for each port and state");
    for (uint32_t end = 0; end < ends.inputs + ends.outputs; end++) {
        const type_row *type = type_of_end(program, end);
        REQUIRE(OPERAND_CODE[type->code].is_tensor && size_of_type(program, type),
                "an input or output is not a tensor of fixed shape");
    }
    ALLOCATE(program->ports, (size_t)ports, sizeof(nnconv_port));
    for (uint32_t port = 0; port < ports; port++) TRY(read_port(program, port, error));
    for (uint32_t state = 0; state < entry->states.count; state++) {
        const type_row *before = type_of_end(program, end_before_state(program, state));
        const type_row *after = type_of_end(program, end_after_state(program, state));
        const size_t size = size_of_type(program, before);
        REQUIRE(has_name(program, state_at(program, state)->name) &&
                    has_value(program, state_at(program, state)->initial, size) &&
                    size == size_of_type(program, after) &&
                    OPERAND_CODE[before->code].type == OPERAND_CODE[after->code].type,
                "a state is not valid");
    }
    return NNCONV_OK;
}

static nnconv_status parse(nnconv_program *program, nnconv_error *error) {
    TRY(check_header(program, error));
    TRY(find_tables(program, error));
    for (size_t type = 0; type < program->row_count[TYPE]; type++)
        TRY(check_type(program, ROW(program, TYPE, type_row, type), error));
    for (size_t model = 0; model < program->row_count[MODL]; model++)
        TRY(check_model(program, model, error));
    return read_entry(program, error);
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

void nnconv_close(nnconv_program *program) {
    if (!program) return;
    if (program->mapping) munmap(program->mapping, program->mapping_size);
    if (program->descriptor >= 0) close(program->descriptor);
    free(program->copy);
    free(program->ports);
    free(program);
}

uint32_t nnconv_input_count(const nnconv_program *program) { return program->entry->inputs; }
uint32_t nnconv_output_count(const nnconv_program *program) { return program->entry->outputs; }

uint32_t nnconv_operation_count(const nnconv_program *program) {
    return program->model->operations.count;
}

const nnconv_port *nnconv_input(const nnconv_program *program, uint32_t index) {
    return index < program->entry->inputs ? &program->ports[index] : NULL;
}

const nnconv_port *nnconv_output(const nnconv_program *program, uint32_t index) {
    return index < program->entry->outputs ? &program->ports[program->entry->inputs + index] : NULL;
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

static nnconv_status open_nnapi(nnapi *api, const nnconv_options *options, nnconv_error *error) {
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

struct nnconv_session {
    const nnconv_program *program;
    nnconv_options options; /* Its strings are the caller's, and are read only while compiling. */
    nnapi api;
    handle *devices, *memories, *models, compilation, burst, execution;
    uint32_t device_count;
    size_t memory_count;
    bool reusable;
    nnconv_buffer *ends; /* What NNAPI reads and writes. */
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
    if (size > SMALL_VALUE && program->descriptor >= 0) {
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

static nnconv_status add_operand(nnconv_session *session, handle model, int32_t index,
                                 const operand_row *operand, nnconv_error *error) {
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
    case OMITTED: return CALL(api, Model_setOperandValue, model, index, NULL, 0);
    case FROM_MODEL:
        return CALL(api, Model_setOperandValueFromModel, model, index,
                    session->models[operand->value.low]);
    default: return NNCONV_OK;
    }
}

static nnconv_status build_model(nnconv_session *session, uint32_t number, nnconv_error *error) {
    const nnconv_program *program = session->program;
    nnapi *api = &session->api;
    const model_row *row = ROW(program, MODL, model_row, number);
    TRY(CALL(api, Model_create, &session->models[number]));
    const handle model = session->models[number];
    for (uint32_t index = 0; index < row->operands.count; index++)
        TRY(add_operand(session, model, (int32_t)index, operand_of(program, row, index), error));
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
static nnconv_status start_session(const nnconv_program *program, const nnconv_options *options,
                                   nnconv_session **result, nnconv_error *error) {
    ALLOCATE(*result, 1, sizeof(nnconv_session));
    nnconv_session *session = *result;
    session->program = program;
    session->timing = (nnconv_timing){NNCONV_NOT_MEASURED, NNCONV_NOT_MEASURED};
    if (options) session->options = *options;
    TRY(check_options(program, &session->options, error));
    TRY(open_nnapi(&session->api, options, error));
    if (header_of(program)->level > 27)
        TRY(require_level(program, "this runtime", runtime_level(&session->api), error));
    session->memory_count = program->mapping_size / MEMORY_STRIDE + 1;
    ALLOCATE(session->memories, session->memory_count, sizeof(handle));
    ALLOCATE(session->models, program->row_count[MODL], sizeof(handle));
    for (uint32_t number = 0; number <= program->entry->model; number++)
        TRY(build_model(session, number, error));
    return NNCONV_OK;
}

/* ================================ Devices ================================ */

static nnconv_status describe_device(nnapi *api, uint32_t index, handle *device,
                                     nnconv_device *facts, nnconv_error *error) {
    TRY(CALL(api, _getDevice, index, device));
    TRY(CALL(api, Device_getName, *device, &facts->name));
    TRY(CALL(api, Device_getVersion, *device, &facts->version));
    TRY(CALL(api, Device_getType, *device, &facts->type));
    return CALL(api, Device_getFeatureLevel, *device, &facts->feature_level);
}

/* The named device, or else all. `level` gets the highest that they have. */
static nnconv_status choose_devices(nnconv_session *session, int64_t *level, nnconv_error *error) {
    const char *wanted = session->options.device;
    char names[256] = "";
    uint32_t count = 0;
    TRY(CALL(&session->api, _getDeviceCount, &count));
    ALLOCATE(session->devices, count, sizeof(handle));
    *level = 0;
    for (uint32_t index = 0; index < count; index++) {
        nnconv_device facts;
        const size_t used = strlen(names);
        TRY(describe_device(&session->api, index, &session->devices[session->device_count], &facts,
                            error));
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", facts.name);
        if (wanted && strcmp(wanted, facts.name)) continue;
        session->device_count++;
        /* The reference device reports 1000, which means the runtime's own level. */
        if (facts.feature_level == 1000) facts.feature_level = runtime_level(&session->api);
        if (facts.feature_level > *level) *level = facts.feature_level;
    }
    if (session->device_count) return NNCONV_OK;
    if (!count) return fail(error, NNCONV_UNAVAILABLE, "this NNAPI has no device");
    return fail(error, NNCONV_UNAVAILABLE, "there is no device '%s'; there are: %s",
                wanted ? wanted : "", names);
}

nnconv_status nnconv_list_devices(const nnconv_options *options, nnconv_device *devices,
                                  uint32_t capacity, uint32_t *count, nnconv_error *error) {
    nnapi api = {0};
    handle device;
    *count = 0;
    TRY(open_nnapi(&api, options, error));
    TRY(OFFER(&api, _getDeviceCount, count));
    for (uint32_t index = 0; index < *count && index < capacity; index++)
        TRY(describe_device(&api, index, &device, &devices[index], error));
    return NNCONV_OK;
}

nnconv_status nnconv_supported_operations(const nnconv_program *program,
                                          const nnconv_options *options, bool *supported,
                                          nnconv_error *error) {
    nnconv_session *session = NULL;
    int64_t level;
    nnconv_status status = start_session(program, options, &session, error);
    if (!status) status = choose_devices(session, &level, error);
    if (!status)
        status = CALL(&session->api, Model_getSupportedOperationsForDevices,
                      session->models[program->entry->model], session->devices,
                      session->device_count, supported);
    nnconv_session_free(session);
    return status;
}

/* ================================ Sessions ================================ */

/* Two programs with one token would get each other's compiled model, so 32 bits are too few. */
static nnconv_status set_caching(nnconv_session *session, nnconv_error *error) {
    const nnconv_program *program = session->program;
    uint64_t token[4] = {0xCBF29CE484222325, program->size, session->options.relax_float16, 0};
    for (size_t index = 0; index < program->size; index++)
        token[0] = (token[0] ^ program->data[index]) * 0x100000001B3; /* FNV-1a */
    memcpy(&token[3], program->data + program->size - 4, 4);
    return OFFER(&session->api, Compilation_setCaching, session->compilation,
                 session->options.cache_dir, token);
}

static nnconv_status create_compilation(nnconv_session *session, nnconv_error *error) {
    const handle model = session->models[session->program->entry->model];
    nnconv_options *options = &session->options;
    nnapi *api = &session->api;
    int64_t level = 0;
    if (options->device || GET(api, _getDeviceCount)) TRY(choose_devices(session, &level, error));
    if (session->device_count != 1) {
        if ((options->compile_timeout_ns || options->timeout_ns) && GET(api, Execution_setTimeout))
            return fail(error, NNCONV_BAD_INPUT, "NNAPI keeps a timeout only on one named device");
        options->measure_timing = false;
        if (!api->table) return CALL(api, Compilation_create, model, &session->compilation);
    }
    TRY(require_level(session->program, options->device ? options->device : "the best device",
                      level, error));
    return CALL(api, Compilation_createForDevices, model, session->devices, session->device_count,
                &session->compilation);
}

static nnconv_status compile(nnconv_session *session, nnconv_error *error) {
    static const int PRIORITY_CODE[] = {0, 90, 100, 110};
    const nnconv_options *options = &session->options;
    nnapi *api = &session->api;
    TRY(create_compilation(session, error));
    const handle compilation = session->compilation;
    if (options->preference)
        TRY(CALL(api, Compilation_setPreference, compilation, (int32_t)options->preference - 1));
    if (options->priority)
        TRY(OFFER(api, Compilation_setPriority, compilation, PRIORITY_CODE[options->priority]));
    if (options->compile_timeout_ns)
        TRY(OFFER(api, Compilation_setTimeout, compilation, options->compile_timeout_ns));
    if (options->cache_dir) TRY(set_caching(session, error));
    const nnconv_status status = CALL(api, Compilation_finish, compilation);
    if (status && error && options->device) {
        const size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used,
                 " on device '%s'; choose another, or name none", options->device);
    }
    if (status || options->no_burst || !GET(api, Burst_create)) return status;
    return CALL(api, Burst_create, compilation, &session->burst);
}

static nnconv_status allocate_buffers(nnconv_session *session, nnconv_error *error) {
    const nnconv_program *program = session->program;
    const uint32_t count = program->model->ends.inputs + program->model->ends.outputs;
    ALLOCATE(session->ends, count, sizeof(nnconv_buffer));
    for (uint32_t end = 0; end < count; end++) {
        session->ends[end].size = size_of_type(program, type_of_end(program, end));
        ALLOCATE(session->ends[end].data, session->ends[end].size, 1);
    }
    ALLOCATE(session->scratch[0], program->scratch_size, 1);
    ALLOCATE(session->scratch[1], program->scratch_size, 1);
    nnconv_reset(session);
    return NNCONV_OK;
}

static nnconv_status create_execution(nnconv_session *session, nnconv_error *error) {
    const nnconv_options *options = &session->options;
    const connections ends = session->program->model->ends;
    const nnconv_buffer *buffer = session->ends;
    nnapi *api = &session->api;
    TRY(CALL(api, Execution_create, session->compilation, &session->execution));
    const handle execution = session->execution;
    if (session->reusable) TRY(CALL(api, Execution_setReusable, execution, true));
    if (options->measure_timing) TRY(CALL(api, Execution_setMeasureTiming, execution, true));
    if (options->timeout_ns) TRY(OFFER(api, Execution_setTimeout, execution, options->timeout_ns));
    if (options->loop_timeout_ns)
        TRY(OFFER(api, Execution_setLoopTimeout, execution, options->loop_timeout_ns));
    for (int32_t index = 0; (uint32_t)index < ends.inputs; index++, buffer++)
        TRY(CALL(api, Execution_setInput, execution, index, NULL, buffer->data, buffer->size));
    for (int32_t index = 0; (uint32_t)index < ends.outputs; index++, buffer++)
        TRY(CALL(api, Execution_setOutput, execution, index, NULL, buffer->data, buffer->size));
    return NNCONV_OK;
}

nnconv_status nnconv_session_create(const nnconv_program *program, const nnconv_options *options,
                                    nnconv_session **session, nnconv_error *error) {
    nnconv_status status = start_session(program, options, session, error);
    if (!status) status = compile(*session, error);
    if (!status) status = allocate_buffers(*session, error);
    if (!status) {
        (*session)->reusable = GET(&(*session)->api, Execution_setReusable) != NULL;
        status = create_execution(*session, error);
    }
    if (status) {
        nnconv_session_free(*session);
        *session = NULL;
    }
    return status;
}

const char *nnconv_ignored_option(nnconv_session *session, uint32_t index) {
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

void nnconv_session_free(nnconv_session *session) {
    if (!session) return;
    const connections ends = session->program->model->ends;
    nnapi *api = &session->api;
    RELEASE(api, Execution_free, session->execution);
    RELEASE(api, Burst_free, session->burst);
    RELEASE(api, Compilation_free, session->compilation);
    for (size_t number = session->program->row_count[MODL]; session->models && number--;)
        RELEASE(api, Model_free, session->models[number]);
    for (size_t number = 0; session->memories && number < session->memory_count; number++)
        RELEASE(api, Memory_free, session->memories[number]);
    for (uint32_t end = 0; session->ends && end < ends.inputs + ends.outputs; end++)
        free(session->ends[end].data);
    free(session->ends);
    free(session->scratch[0]);
    free(session->scratch[1]);
    free(session->devices);
    free(session->memories);
    free(session->models);
    free(session);
}

static nnconv_status compute(nnconv_session *session, nnconv_error *error) {
    nnapi *api = &session->api;
    handle event = NULL;
    if (session->burst)
        return CALL(api, Execution_burstCompute, session->execution, session->burst);
    if (GET(api, Execution_compute)) return CALL(api, Execution_compute, session->execution);
    TRY(CALL(api, Execution_startCompute, session->execution, &event));
    const nnconv_status status = CALL(api, Event_wait, event);
    RELEASE(api, Event_free, event);
    return status;
}

static nnconv_status execute(nnconv_session *session, nnconv_error *error) {
    enum { ON_HARDWARE, IN_DRIVER };
    nnapi *api = &session->api;
    nnconv_timing *timing = &session->timing;
    nnconv_status status = session->execution ? NNCONV_OK : create_execution(session, error);
    if (!status) status = compute(session, error);
    if (!status && session->options.measure_timing) {
        const handle execution = session->execution;
        status = CALL(api, Execution_getDuration, execution, ON_HARDWARE, &timing->on_hardware_ns);
        if (!status)
            status = CALL(api, Execution_getDuration, execution, IN_DRIVER, &timing->in_driver_ns);
    }
    if (status || !session->reusable) RELEASE(api, Execution_free, session->execution);
    return status;
}

/* Apply a port's steps, between the caller's buffer and NNAPI's. */
static nnconv_status cross_boundary(nnconv_session *session, uint32_t port, void *outside,
                                    nnconv_error *error) {
    const nnconv_program *program = session->program;
    const bool is_input = port < program->entry->inputs;
    const range steps = port_at(program, port)->steps;
    uint8_t *inside = session->ends[end_of_port(program, port)].data;
    uint8_t *const goal = is_input ? inside : outside;
    const uint8_t *from = is_input ? outside : inside;
    form array, next;
    forms_of_port(program, port, &array, &next);
    for (uint32_t index = 0; index < steps.count; index++, array = next) {
        const step_row *step = ROW(program, STEP, step_row, steps.first) + index;
        uint8_t *to =
            index + 1 == steps.count ? goal : session->scratch[from == session->scratch[0]];
        const uint8_t *misfit = NULL;
        form_after(program, step, &array, &next);
        if (!element_count(&next) || (step->kind == RESHAPE && element_count(&array))) continue;
        if (step->kind == RESHAPE) memset(to, 0, byte_count(&next));
        else if (step->kind == TRANSPOSE)
            transpose(words(program, step->list.first), &array, from, &next, to);
        else misfit = convert_elements(step, &array, from, &next, to, is_input);
        if (misfit)
            return fail(error, NNCONV_BAD_INPUT, "%s '%s' has the value %.17g, which does not fit",
                        is_input ? "input" : "output", program->ports[port].name,
                        load_real(misfit, array.type));
        from = to;
    }
    if (from != goal && element_count(&array)) memcpy(goal, from, byte_count(&array));
    return NNCONV_OK;
}

nnconv_status nnconv_run(nnconv_session *session, const nnconv_buffer *inputs,
                         const nnconv_buffer *outputs, nnconv_error *error) {
    const nnconv_program *program = session->program;
    const uint32_t input_count = program->entry->inputs, output_count = program->entry->outputs;
    for (uint32_t port = 0; port < input_count + output_count; port++) {
        const nnconv_buffer *buffer =
            port < input_count ? &inputs[port] : &outputs[port - input_count];
        const size_t size = buffer->data ? buffer->size : 0;
        if (size != program->ports[port].size)
            return fail(error, NNCONV_BAD_INPUT, "%s '%s' must have %zu bytes, but has %zu",
                        port < input_count ? "input" : "output", program->ports[port].name,
                        program->ports[port].size, size);
    }
    for (uint32_t index = 0; index < input_count; index++)
        TRY(cross_boundary(session, index, inputs[index].data, error));
    TRY(execute(session, error));
    for (uint32_t index = 0; index < output_count; index++)
        TRY(cross_boundary(session, input_count + index, outputs[index].data, error));
    for (uint32_t index = 0; index < program->entry->states.count; index++) {
        const nnconv_buffer *state = nnconv_state(session, index);
        memcpy(state->data, session->ends[end_after_state(program, index)].data, state->size);
    }
    return NNCONV_OK;
}

void nnconv_reset(nnconv_session *session) {
    const nnconv_program *program = session->program;
    for (uint32_t index = 0; index < program->entry->states.count; index++) {
        const nnconv_buffer *state = nnconv_state(session, index);
        memcpy(state->data, value_at(program, state_at(program, index)->initial), state->size);
    }
}

const nnconv_buffer *nnconv_state(nnconv_session *session, uint32_t index) {
    if (index >= session->program->entry->states.count) return NULL;
    return &session->ends[end_before_state(session->program, index)];
}

nnconv_timing nnconv_last_timing(const nnconv_session *session) { return session->timing; }
