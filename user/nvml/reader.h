/* Starts the program that reads NVML, and talks to it. A static jitscope could not load that
 * library, and its calls can hang. Nothing here waits for the program, or trusts what it says. */
#pragma once

#include "base/error.h"
#include "nvml_protocol.h"

struct nvml_reader;

/* False if JITSCOPE_NVML is set and empty. */
bool nvml_is_wanted(void);

/* The program is killed if the calling thread ends. */
struct nvml_reader *nvml_reader_start(GError **error);
void nvml_reader_stop(struct nvml_reader *reader);

/* To poll. */
int nvml_reader_socket(const struct nvml_reader *reader);
pid_t nvml_reader_pid(const struct nvml_reader *reader);
uint64_t nvml_reader_cpu_ns(const struct nvml_reader *reader);

void nvml_reader_ask(struct nvml_reader *reader);

/* Returns false if no message waits, and sets `error` if none will come. A message's index, counts
 * and texts are within their bounds. */
bool nvml_reader_receive(struct nvml_reader *reader, struct nvml_message *message, GError **error);
