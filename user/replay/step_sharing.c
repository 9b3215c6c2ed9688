#include "replay/step_sharing.h"

#include "base/clock.h"

#define MAX_HELD 1024
#define LONGEST_HELD NS_PER_SECOND
#define LONG_STEP 3 /* times the mean of those before it */

struct step_sharing {
    void (*emit)(void *context, const struct step *step);
    void *context;
    GArray *held; /* each begins where the one before ends */
    char *name;
    bool has_shared;
};

#define HELD(sharing, index) (&g_array_index((sharing)->held, struct step, index))

struct step_sharing *step_sharing_new(void (*emit)(void *context, const struct step *step),
                                      void *context)
{
    struct step_sharing *sharing = g_new(struct step_sharing, 1);

    *sharing = (struct step_sharing){emit, context, g_array_new(false, false, sizeof(struct step))};
    return sharing;
}

void step_sharing_free(struct step_sharing *sharing)
{
    g_array_unref(sharing->held);
    g_free(sharing->name);
    g_free(sharing);
}

static void release(struct step_sharing *sharing)
{
    for (guint i = 0; i < sharing->held->len; i++) {
        HELD(sharing, i)->name = sharing->name;
        sharing->emit(sharing->context, HELD(sharing, i));
    }
    g_array_set_size(sharing->held, 0);
}

/* In a loop that has run ahead before, the work of these is yet to come. */
void step_sharing_flush(struct step_sharing *sharing)
{
    if (sharing->has_shared)
        g_array_set_size(sharing->held, 0);
    release(sharing);
}

/* While scheduling is not probed, a wait for work is booked as Python. */
static void share_out(struct step_sharing *sharing, uint64_t wait_ns)
{
    guint count = sharing->held->len;
    struct step *last = HELD(sharing, count - 1);
    uint64_t each = wait_ns / count;
    uint64_t owed = each * (count - 1);

    for (size_t part = 0; part < PART_COUNT; part++) {
        uint64_t taken = MIN(last->parts[part], owed);

        last->parts[part] -= taken;
        owed -= taken;
    }
    for (guint i = 0; i < count; i++) {
        struct step *step = HELD(sharing, i);

        step->begin += i * each;
        step->end += step == last ? 0 : (i + 1) * each;
        step->parts[PART_EXECUTION] += step == last ? 0 : each;
    }
    sharing->has_shared = true;
}

void step_sharing_add(struct step_sharing *sharing, const struct step *step, uint64_t waited_ns,
                      uint64_t executing_ns)
{
    guint count = sharing->held->len;

    if (count > 0 &&
        (HELD(sharing, count - 1)->end != step->begin || !g_str_equal(sharing->name, step->name))) {
        step_sharing_flush(sharing);
        count = 0;
    }
    if (count == 0) {
        g_free(sharing->name);
        sharing->name = g_strdup(step->name);
    }

    uint64_t held_ns = count ? step->begin - HELD(sharing, 0)->begin : 0;
    bool is_long = count > 0 && step_length(step) > LONG_STEP * held_ns / count;
    bool catches_up =
        is_long && executing_ns > MAX(held_ns, step_length(step)) / 2 && !step->compiles;

    g_array_append_vals(sharing->held, step, 1);
    if (catches_up)
        share_out(sharing, MIN(executing_ns, step_length(step) - 1));
    if (catches_up || waited_ns > step_length(step) / 2 || count == MAX_HELD ||
        held_ns + step_length(step) > LONGEST_HELD)
        release(sharing);
}
