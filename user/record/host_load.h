/* How much work the machine's CPUs have had, by the kernel's count. */
#pragma once

#include <stdint.h>

/* Of all CPUs together. */
struct host_load {
    uint64_t busy_ns;
    uint64_t stolen_ns; /* in which a CPU had work, but the hypervisor ran something else */
};

/* Since the machine started. Zero if /proc/stat cannot be read. */
struct host_load host_load_read(void);
