#pragma once

#include "../standin.h"

void buffers_add(const struct standin_work *work);
void buffers_reset(void);

/* Of the present subscriber, from 1. */
extern atomic_uint session;
extern atomic_bool subscriber_is_xla;
