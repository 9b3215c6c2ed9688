/* Where the parts of one of JAX's executables are in a job's memory. */
#pragma once

#include <stdint.h>

struct executable {
    uint64_t address;   /* of the PyLoadedExecutable */
    uint64_t handle;    /* its ifrt executable */
    uint64_t launch_id; /* the address of its counter, or from 0.8.1 of its key to one; or 0 */
    uint64_t compiled;  /* its CpuExecutable; this and `module` are 0 on another back end */
    uint64_t module;
};
