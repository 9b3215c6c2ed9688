/* Turns the events that need no looking up into records: the scheduler's, and the lives of threads.
 */
#pragma once

#include "bpf_events.h"
#include "capture/definitions.h"

void translate_event(struct definitions *definitions, const struct event_header *event);
