/* What BPF asks of whichever framework is the interpreter: runs_python() and copy_python_stack().
 */
#pragma once

#include "frameworks/python/frames.bpf.h"
