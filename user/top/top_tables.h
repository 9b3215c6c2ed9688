/* What `top` shows of one short capture, as lines of text. */
#pragma once

#include "capture/reader.h"
#include "report/views.h"

enum pane {
    PANE_PROCESSES,
    PANE_MODULES,
    PANE_SCOPES,
    PANE_OPS,
    PANE_COUNT
};

enum table_order {
    BY_TIME,
    BY_RATE,
    BY_NAME,
    ORDER_COUNT
};

/* What the user has drilled down to. 0 and NULL mean all. */
struct focus {
    uint32_t pid;
    char *module;
    char *scope;
};

struct top_pane {
    char **lines;    /* the headings, and then a line for each key */
    GPtrArray *keys; /* a pid, a module's name, a scope's path; or "" */
};

struct top_tables {
    char *title;
    char *notice; /* or NULL */
    char **gpus;  /* the headings and a line for each, or NULL */
    struct top_pane panes[PANE_COUNT];
};

struct top_tables *top_tables_new(struct capture_reader *reader, const struct focus *focus,
                                  enum table_order order, GError **error);
void top_tables_free(struct top_tables *tables);
