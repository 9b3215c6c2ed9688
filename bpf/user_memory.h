/* Reading a job's memory. A read that fails gives zeros, which no check accepts. */
#pragma once

#include "registers.h"

static __always_inline __u64 read_u64(__u64 address)
{
    __u64 value;

    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline __u32 read_u32(__u64 address)
{
    __u32 value;

    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline __u8 read_u8(__u64 address)
{
    __u8 value;

    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline __u64 copy_name(struct probe_event *event, __u64 data, __u64 size)
{
    event->name_cut = size >= MAX_NAME_SIZE;
    if (size >= MAX_NAME_SIZE)
        size = MAX_NAME_SIZE - 1;
    barrier_var(size);
    size &= MAX_NAME_SIZE - 1;
    return bpf_probe_read_user(event->name, size, (void *)data) ? 0 : size;
}
