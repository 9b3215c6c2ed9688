#include "resolve/kept_pages.h"

#include <string.h>
#include <unistd.h>

#include "base/containers.h"
#include "target/pages.h"

#define MAX_PAGES 1024
#define MOST_HALVINGS 20

struct touched {
    uint64_t time;
    uint32_t trace;
    struct written_event written; /* its address is 0 until it has come */
};

struct kept_pages {
    GHashTable *pages; /* by their numbers */
    unsigned halvings; /* of the share that is sampled, to stay within MAX_PAGES */
    uint64_t window;
    uint64_t latest; /* fault in it */
};

struct kept_pages *kept_pages_new(void)
{
    return NEW(struct kept_pages, .pages = g_hash_table_new_full(NULL, NULL, NULL, g_free));
}

void kept_pages_free(struct kept_pages *kept)
{
    g_hash_table_unref(kept->pages);
    g_free(kept);
}

static gboolean is_left_out(void *page, void *unused, void *kept)
{
    return hash_page(GPOINTER_TO_SIZE(page)) / FAULT_SAMPLING %
               (1U << ((struct kept_pages *)kept)->halvings) !=
           0;
}

void kept_pages_take(struct kept_pages *kept, struct job *job, const struct fault_event *event)
{
    void *page = GSIZE_TO_POINTER(event->page);

    if (event->window != kept->window) {
        g_hash_table_remove_all(kept->pages);
        kept->halvings = 0;
        kept->window = event->window;
    }
    kept->latest = event->header.time;
    if (g_hash_table_size(kept->pages) >= MAX_PAGES && kept->halvings < MOST_HALVINGS) {
        kept->halvings++;
        g_hash_table_foreach_remove(kept->pages, is_left_out, kept);
    }
    if (is_left_out(page, NULL, kept) || g_hash_table_size(kept->pages) > 2 * MAX_PAGES)
        return;

    struct touched *touched = VALUE_OF(struct touched, kept->pages, page);
    *touched = (struct touched){.time = event->header.time,
                                .trace = the_interpreter.define_trace(job, &event->python)};
}

void kept_pages_take_written(struct kept_pages *kept, const struct written_event *event)
{
    struct touched *touched = g_hash_table_lookup(
        kept->pages, GSIZE_TO_POINTER(event->address / (uint64_t)getpagesize()));

    if (touched)
        touched->written = *event;
}

static bool is_unchanged(const struct touched *touched, pid_t pid)
{
    struct process_memory own = process_memory(pid);
    struct written_event now;

    return touched->written.address &&
           own.memory.read(&own.memory, touched->written.address, now.words, sizeof(now.words)) &&
           memcmp(now.words, touched->written.words, sizeof(now.words)) == 0;
}

/* The first page of a huge one has brought the others, on which there was then no fault. */
static uint64_t count_pages(const struct kept_pages *kept, struct pages *pages, uint64_t first)
{
    uint64_t size = (uint64_t)getpagesize();
    uint64_t huge = pages_in_a_huge_one((uint32_t)__builtin_ctzll(size));
    uint64_t alone = hash_page(first) % FAULT_SAMPLING == 0 ? FAULT_SAMPLING : 0;

    if (first % huge != 0)
        return alone;
    for (uint64_t page = first + 1; page < first + huge; page++)
        if (g_hash_table_contains(kept->pages, GSIZE_TO_POINTER(page)) ||
            !pages_is_own(pages, page * size))
            return alone;
    return huge;
}

/* What a step uses and frees was touched a moment ago, so only the window's first half counts. */
void kept_pages_list(struct kept_pages *kept, struct memory_snapshot *snapshot)
{
    g_autoptr(Pages) pages = pages_open(snapshot->pid);
    uint64_t size = (uint64_t)getpagesize();
    uint64_t middle = kept->window + (kept->latest - kept->window) / 2;
    void *key;

    EACH_PAIR (&key, const struct touched, touched, kept->pages) {
        uint64_t page = GPOINTER_TO_SIZE(key);

        if (touched->time > middle)
            continue;
        if (!pages_is_own(pages, page * size)) {
            g_hash_table_iter_remove(touched_iterator);
            continue;
        }

        uint64_t count = count_pages(kept, pages, page) << kept->halvings;
        if (count)
            memory_snapshot_add(
                snapshot, (struct snapshot_arrays){.shape = is_unchanged(touched, snapshot->pid)
                                                                ? HELD_PAGES
                                                                : HELD_REUSED,
                                                   .count = count,
                                                   .bytes = count * size,
                                                   .traced_in = touched->trace,
                                                   .role = MEMORY_HOST});
    }
}
