/* The entry point that the NDK's start files would bring: it hands the first stack to libc. */
#include "bionic.h"

int main(int count, char **arguments);

__attribute__((used, visibility("hidden"))) void enter_libc(void *first_stack) {
    /* The lists of constructors and destructors, and their lengths: the runner has none. */
    static const void *const no_structors[6];
    __libc_init(first_stack, NULL, main, no_structors);
}

#if defined(__aarch64__)
#define ENTER "mov x0, sp\n bl enter_libc"
#elif defined(__arm__)
#define ENTER "mov r0, sp\n bl enter_libc"
#elif defined(__x86_64__)
#define ENTER "mov %rsp, %rdi\n and $-16, %rsp\n call enter_libc"
#elif defined(__i386__)
#define ENTER "mov %esp, %eax\n and $-16, %esp\n sub $12, %esp\n push %eax\n call enter_libc"
#endif

__asm__(".text\n .balign 4\n .globl _start\n .type _start, %function\n _start:\n" ENTER);
