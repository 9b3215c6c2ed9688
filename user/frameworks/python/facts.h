/* The CPython that a process runs. */
#pragma once

#include "frameworks/facts.h"
#include "frameworks/python/cpython.h"

struct python_facts {
    struct cpython_view view;
};

DEFINE_FACTS(python)
