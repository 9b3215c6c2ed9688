/* Ties executions to launches. `dispatch` is the span around the launch, or NULL. */
#pragma once

#include "replay/state.h"

/* A number for the function of a dispatch, never 0. Many functions share a name, such as <lambda>,
 * and a loop may make its function anew each time. So two calls are of one function if they have
 * its name, and either its object or its line. */
uint32_t launches_identify_function(const struct open_span *dispatch);

void launches_pause(struct replay *replay, const struct process *process);
void launches_begin(struct replay *replay, struct open_span *launch, struct open_span *dispatch,
                    uint64_t time);
void launches_rekey(struct open_span *launch, uint64_t key);
const struct stack *launches_callers(const struct process *process, const char *module);

/* The module that a thread is launching or executing, or NULL. Free with g_free(). */
char *launches_module_of(const struct thread *thread, const struct stack **callers);

void launches_execute(struct replay *replay, struct open_span *execution);
void launches_notice_running(struct replay *replay, const struct process *process,
                             const char *module);
void launches_fail(struct replay *replay, struct process *process, const struct record *record);
void launches_take_counted(struct replay *replay, const struct record *record);
void launches_take_reading(struct replay *replay, const struct record *record);
void launches_flush(struct replay *replay, struct process *process);

/* `launched_at` is 0 if the launch was not seen, and `module` may be NULL. */
void launches_complete(struct replay *replay, const struct process *process, uint64_t launched_at,
                       const char *module, struct stretch work);

/* The work that is not done by now will not be seen to end. */
void launches_cut(struct replay *replay, const struct process *process, uint64_t time);
