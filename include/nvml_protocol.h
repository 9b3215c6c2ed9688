/* What jitscope and the program that reads NVML for it say to each other, on a socket of packets.
 * Any packet from jitscope asks for a reading of each GPU. */
#pragma once

#include "capture_format.h"

#define NVML_READER_NAME "nvml-reader"
#define NVML_SOCKET 0
#define NVML_MAX_GPUS 64
#define NVML_MAX_USERS 256
#define NVML_TEXT_SIZE 96

enum nvml_message_type {
    NVML_SAYS_FAILED = 1,      /* `name` has the cause, and the program ends */
    NVML_SAYS_STARTED = 2,     /* `code` is the number of GPUs */
    NVML_SAYS_UNREACHABLE = 3, /* of one GPU; `name` has the cause */
    NVML_SAYS_READING = 4,
    NVML_SAYS_XID = 5, /* which is `code` */
};

struct nvml_message {
    uint32_t type;
    uint32_t index;
    uint64_t code;
    uint64_t faults; /* these two are as in a RECORD_GPU_STATE */
    uint64_t gauges[GAUGE_COUNT];
    uint32_t lists_users;
    uint32_t user_count;
    uint32_t users[NVML_MAX_USERS]; /* pids */
    char name[NVML_TEXT_SIZE];
    char uuid[NVML_TEXT_SIZE];
};
