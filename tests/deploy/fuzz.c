/* fuzz ROUNDS SEED FILE...: open and run mutated programs, each with its checksum made right.
 * Prints how many were refused, and how many ran. */
#include "nnconv.c"

enum { MOST_BYTES = 1 << 16 };
static uint64_t seed;

static uint32_t below(size_t limit) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)((seed >> 33) % limit);
}

static void mutate(uint8_t *data, size_t size) {
    static const uint32_t EDGES[] = {
        0,          1,          2,          3,          4,          11,         15,
        63,         64,         65,         128,        255,        0x10000,    0x3FFFFFFF,
        0x40000000, 0x7F800000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFC0, 0xFFFFFFFE, 0xFFFFFFFF};
    uint32_t *word = (uint32_t *)(void *)data + below(size / 4);
    switch (below(5)) {
    case 0: *word = EDGES[below(COUNT(EDGES))]; break;
    case 1: *word += below(2) ? 1 : UINT32_MAX; break;
    case 2: *word = below(16); break;
    case 3: *word = ((uint32_t *)(void *)data)[below(size / 4)]; break;
    default: data[below(size)] ^= (uint8_t)(1 << below(8));
    }
}

static bool is_small(const nnconv_program *program) {
    size_t size = program->scratch_size;
    const nnconv_program *entry;
    for (uint32_t number = 0; (entry = nnconv_entry(program, number)); number++) {
        for (uint32_t end = 0; end < end_count(entry); end++)
            size |= size_of_type(entry, type_of_end(entry, end));
        for (uint32_t port = 0; port < port_count(entry); port++)
            size |= entry->ports[port].port.size;
    }
    for (uint32_t state = 0; state < program->state_count; state++)
        size |= nnconv_state_port(program, state)->size;
    return size < MOST_BYTES;
}

typedef const nnconv_port *port_getter(const nnconv_program *, uint32_t);

/* Mostly zeros, and ended by one with no data. */
static nnconv_buffer *buffers_for(const nnconv_program *entry, port_getter *port) {
    uint32_t count = 0;
    while (port(entry, count)) count++;
    nnconv_buffer *buffers = calloc(count + 1, sizeof *buffers);
    for (uint32_t index = 0; index < count; index++) {
        const size_t size = port(entry, index)->size;
        buffers[index] = (nnconv_buffer){calloc(size, 1), size};
        if (size && below(2))
            ((uint8_t *)buffers[index].data)[below(2) ? 0 : below(size)] =
                (uint8_t)below(below(2) ? 4 : 256);
        seed += strlen(port(entry, index)->name);
    }
    return buffers;
}

static void free_buffers(nnconv_buffer *buffers) {
    for (nnconv_buffer *buffer = buffers; buffer->data; buffer++) free(buffer->data);
    free(buffers);
}

static bool entry_runs(nnconv_session *session, const nnconv_program *entry) {
    nnconv_buffer *inputs = buffers_for(entry, nnconv_input),
                  *noise = buffers_for(entry, nnconv_noise);
    nnconv_buffer *outputs = buffers_for(entry, nnconv_output);
    const nnconv_port *port;
    nnconv_error error;
    const bool ran =
        !nnconv_run_entry(session, entry, inputs, below(2) ? noise : NULL, outputs, &error);
    for (uint32_t index = 0; (port = nnconv_last_output(session, index)); index++)
        if (port->size) seed += ((uint8_t *)outputs[index].data)[port->size - 1];
    seed += strlen(nnconv_entry_name(entry));
    free_buffers(inputs);
    free_buffers(noise);
    free_buffers(outputs);
    return ran;
}

static bool runs(const nnconv_program *program) {
    nnconv_session *session;
    nnconv_error error;
    size_t size;
    bool ran = false;
    const uint8_t *labels = nnconv_metadata(program, "labels.txt", &size);
    if (labels) seed += checksum(labels, size);
    if (!is_small(program) || nnconv_session_create(program, NULL, &session, &error)) return false;
    nnconv_buffer *states = buffers_for(program, nnconv_state_port);
    nnconv_set_state(session, states, &error);
    for (uint32_t number = 0; nnconv_entry(program, number); number++)
        ran |= entry_runs(session, nnconv_entry(program, number));
    nnconv_get_state(session, states, &error);
    nnconv_reset(session);
    free_buffers(states);
    nnconv_session_free(session);
    return ran;
}

int main(int count, char **arguments) {
    long refused = 0, ran = 0;
    nnconv_program **originals = calloc((size_t)count, sizeof *originals);
    seed = strtoull(arguments[2], NULL, 10);
    for (int index = 3; index < count; index++)
        if (nnconv_open_path(arguments[index], &originals[index], NULL)) return 2;
    for (long round = atol(arguments[1]); round; round--) {
        const nnconv_program *original = originals[3 + below((size_t)count - 3)];
        const size_t size = below(16) ? original->size : 36 + below(original->size - 36);
        /* An exact allocation, so that the sanitizer sees a read one byte past the end. */
        uint8_t *data = memcpy(malloc(size), original->data, size);
        nnconv_program *program;
        nnconv_error error;
        ((header_row *)(void *)data)->size.low = (uint32_t)size;
        for (uint32_t left = 1 + below(3); left; left--) mutate(data, size);
        const uint32_t sum = checksum(data, size - 4);
        memcpy(data + size - 4, &sum, 4);
        if (nnconv_open_memory(data, size, &program, &error)) refused++;
        else ran += runs(program);
        nnconv_close(program);
        free(data);
    }
    for (int index = 3; index < count; index++) nnconv_close(originals[index]);
    free(originals);
    printf("%ld %ld\n", refused, ran);
    return 0;
}
