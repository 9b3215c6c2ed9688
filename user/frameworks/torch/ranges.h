/* The ranges of record_function, which PyTorch itself puts around an optimizer's step. */
#pragma once

#include "frameworks/torch/torch_process.h"

void ranges_enter(const struct torch_process *process, const struct probe_event *event);
void ranges_exit(const struct torch_process *process, const struct probe_event *event);
