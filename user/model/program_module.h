/* Turns a fetched module into the form that modules read from a job's memory have. */
#pragma once

#include "hlo.pb-c.h"
#include "hlo/module.h"

/* Its texts are valid UTF-8. */
struct hlo_module *program_module_new(const Hlo__Module *proto, const char *name);

/* A call into cuBLAS or cuDNN. It returns a tuple, with its result first and its workspace last. */
bool program_is_library_call(const Hlo__Instruction *instruction);
