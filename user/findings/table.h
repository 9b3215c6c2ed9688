/* The table of findings. Each row names a file here, which defines `find_NAME`, and says what that
 * rule is tried on: see facts.h. A rule may ask what those above it found. Reports print the
 * costliest first, and otherwise keep this order. */
#pragma once

#define FINDINGS(ROW)                                                                              \
    ROW(out_of_memory, recording)                                                                  \
    ROW(gpu_unhealthy, recording)                                                                  \
    ROW(collective_mismatch, job)                                                                  \
    ROW(hang, job)                                                                                 \
    ROW(straggler, job)                                                                            \
    ROW(recompiling, driver)                                                                       \
    ROW(slow_compile, recording)                                                                   \
    ROW(garbage_collection, driver)                                                                \
    ROW(checkpointing, driver)                                                                     \
    ROW(eager_ops, driver)                                                                         \
    ROW(slow_dispatch, driver)                                                                     \
    ROW(loops, driver)                                                                             \
    ROW(memory_growth, recording)                                                                  \
    ROW(pageable_copy, driver)                                                                     \
    ROW(busy_gpu, driver)                                                                          \
    ROW(gpu_sync, driver)                                                                          \
    ROW(starved, driver)                                                                           \
    ROW(busy_host, driver)                                                                         \
    ROW(idle_gpu, driver)                                                                          \
    ROW(neighbours, recording)                                                                     \
    ROW(throttled, recording)                                                                      \
    ROW(oversubscribed, recording)                                                                 \
    ROW(traced_annotation, recording)
