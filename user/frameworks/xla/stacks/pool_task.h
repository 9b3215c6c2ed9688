/* Recognises one task of Eigen's thread pool, a std::function, wherever it has been moved to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf_events.h"

/* Equal for a task as it is scheduled and as it runs. 0 if the words hold no function. */
static inline uint64_t pool_task_key(bool libcxx, uint64_t address,
                                     const uint64_t words[TASK_WORDS])
{
    const uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);

    /* libstdc++: 16 bytes of callable or a pointer to it, then a manager and an invoker. */
    if (!libcxx)
        return words[2] ? ((words[0] * mixer + words[1]) * mixer + words[2]) * mixer + words[3] : 0;
    /* libc++: room for a vtable and a small callable, then a pointer to there or to the heap. */
    return words[4] == address ? words[0] * mixer + words[1] : words[4];
}
