/* Makes the stub ready in a job: finds libc's functions, and writes the stub into the unused end of
 * a page of code. Nothing runs it yet, and it stays there. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "helper/stub/stub.h"

struct stub {
    int memory; /* of the program that it was made for; the caller closes it, unless it is -1 */
    uint64_t address;
    struct {
        uint8_t code[STUB_SIZE - sizeof(struct stub_table)];
        struct stub_table table;
    } image;
};

/* Only reads the job. */
bool stub_prepare(struct stub *stub, pid_t pid, GError **error);

/* The caller must have the thread stopped under ptrace: since Linux 7.1, by default, only a tracer
 * may write code. */
bool stub_write(const struct stub *stub, pid_t tid, GError **error);
