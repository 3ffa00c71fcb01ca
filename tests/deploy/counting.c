/* counting FILE: run a program of one input and one output, and print for each run how many blocks
 * the loader allocated and how many bytes it copied. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <string.h>

static size_t blocks, copied;

/* The loader has no other way to allocate. What is smaller than a tensor here is its own records.
 */
enum { TENSOR = 1024 };
#define calloc(count, size) (blocks++, calloc(count, size))
#define memcpy(to, from, size) (copied += (size) >= TENSOR ? (size) : 0, memcpy(to, from, size))
#define malloc not_for_the_loader
#define realloc not_for_the_loader
#include "nnconv.c"

static nnconv_session *session;

static void run(const char *label, void *x, void *y) {
    const nnconv_buffer input = {x, TENSOR}, output = {y, TENSOR};
    blocks = copied = 0;
    if (nnconv_run(session, &input, &output, NULL)) exit(1);
    printf("%s %zu %zu\n", label, blocks, copied);
}

int main(int count, char **arguments) {
    static float x[2][TENSOR / 4], y[TENSOR / 4];
    nnconv_program *program;
    if (count != 2 || nnconv_open_path(arguments[1], &program, NULL) ||
        nnconv_session_create(program, NULL, &session, NULL))
        return 2;
    for (int left = 6; left; left--) run("steady", x[0], y);
    printf("then\n");
    run("moved", x[1], y);
    run("shared", y, y);
    const float *state = nnconv_state(session, 0)->data;
    run("pinned", y, y);
    return state != nnconv_state(session, 0)->data;
}
