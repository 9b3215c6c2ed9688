/* The terminal of `top`: the processes above, one of the other panes below, and the keys. */
#pragma once

#include "top/top_tables.h"

struct screen {
    struct focus focus;
    enum table_order order;
    enum pane lower;
    bool is_in_lower; /* the cursor is */
    struct cursor {
        int row;
        guint key; /* a hash of that row's, which it follows as rows change places; or 0 */
    } cursors[2];
    int saved_stderr;
};

enum screen_wish {
    WISH_NOTHING,
    WISH_REDRAW,
    WISH_NEW_TABLES,
    WISH_QUIT
};

bool screen_open(struct screen *screen, GError **error);
void screen_close(struct screen *screen);

/* `tables` is NULL until there is one. */
void screen_draw(struct screen *screen, const struct top_tables *tables);
enum screen_wish screen_take_key(struct screen *screen, const struct top_tables *tables,
                                 uint64_t wait_ns);
