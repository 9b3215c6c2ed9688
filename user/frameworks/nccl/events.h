/* What the recorder and BPF tell each other about NCCL. */
#pragma once

#include "frameworks/python/events.h"

enum nccl_action {
    ACTION_ENQUEUE = FIRST_OWN_ACTION, /* the name is the collective's */
};

/* NCCL counts the launches of the first five values of ncclFunc_t. */
#define COUNTED_FUNCTIONS 5

/* Offsets in a `struct ncclInfo` and in a `struct ncclComm`. */
struct nccl_layout {
    __u32 info_function;
    __u32 info_name;
    __u32 info_count;
    __u32 info_type;
    __u32 info_comm;
    __u32 comm_hash;
    __u32 comm_rank;
    __u32 comm_ranks;
    __u32 comm_launches;
};

/* Sent without its unused frames. */
struct nccl_event {
    struct probe_event probe;
    __u64 count;
    __u64 hash;
    __u64 number; /* as in its record */
    __u32 type;
    __u32 rank;
    __u32 ranks;
    struct python_stack callers;
};
