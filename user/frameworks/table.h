/* The table of frameworks, for the recorder and for BPF. Each row names a folder here, which
 * defines `NAME_framework` and, in probes.bpf.h, `NAME_on_probe`. They inspect a process in this
 * order, so each can use the facts that those above it have found. */
#pragma once

#define FRAMEWORKS(ROW)                                                                            \
    ROW(python)                                                                                    \
    ROW(xla)                                                                                       \
    ROW(cuda)                                                                                      \
    ROW(pjrt)                                                                                      \
    ROW(torch)                                                                                     \
    ROW(nccl)

#define FRAMEWORK_ID(name) FRAMEWORK_##name,

enum framework_id {
    NO_FRAMEWORK,
    FRAMEWORKS(FRAMEWORK_ID) FRAMEWORK_COUNT
};

#define FRAMEWORK_INTERPRETER FRAMEWORK_python
