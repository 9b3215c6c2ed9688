#include "top/screen.h"

#include <fcntl.h>
#include <locale.h>
#include <unistd.h>

#include <curses.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define KEY_ESCAPE 27
#define KEYS "Up/Down select  Enter drill down  Esc back  Tab next view  s sort  q quit"

bool screen_open(struct screen *screen, GError **error)
{
    auto_close int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    setlocale(LC_CTYPE, "");
    unsetenv("LINES"); /* ncurses would keep to these through a resize */
    unsetenv("COLUMNS");
    if (!newterm(NULL, stdout, stdin))
        return fail(
            error,
            "this terminal is unknown (set TERM=xterm, or pipe the output to get plain text)");
    *screen = (struct screen){.lower = PANE_MODULES, .saved_stderr = dup(STDERR_FILENO)};
    dup2(nowhere, STDERR_FILENO); /* notices are shown below the tables */
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(50);
    return true;
}

void screen_close(struct screen *screen)
{
    endwin();
    dup2(screen->saved_stderr, STDERR_FILENO);
    close(screen->saved_stderr);
    g_free(screen->focus.module);
    g_free(screen->focus.scope);
}

static void draw_line(int row, const char *text, attr_t style)
{
    const char *end = text;

    for (int width = 0; *end; end = g_utf8_next_char(end)) {
        gunichar c = g_utf8_get_char(end);

        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
        if (width > COLS - (row == LINES - 1))
            break;
    }
    mvaddnstr(row, 0, text, (int)(end - text));
    mvchgat(row, 0, -1, style, 0, NULL);
}

static void draw_pane(const struct top_pane *pane, int top, int height, struct cursor *cursor,
                      bool is_active)
{
    int count = (int)pane->keys->len;

    for (int i = 0; cursor->key && i < count; i++)
        if (g_str_hash(pane->keys->pdata[i]) == cursor->key && *(char *)pane->keys->pdata[i])
            cursor->row = i;
    cursor->row = MAX(MIN(cursor->row, count - 1), 0);
    if (cursor->row > 0)
        cursor->key = g_str_hash(pane->keys->pdata[cursor->row]);

    int first = MAX(cursor->row - (height - 2), 0);
    draw_line(top, pane->lines[0], A_BOLD);
    for (int i = first; i < count && i - first < height - 1; i++)
        draw_line(top + 1 + i - first, pane->lines[i + 1],
                  is_active && i == cursor->row ? A_REVERSE : A_NORMAL);
}

static char *describe_place(const struct screen *screen)
{
    static const char *const panes[] = {"", "Modules", "Scopes", "Ops"};
    static const char *const orders[] = {"time", "rate", "name"};
    const struct focus *focus = &screen->focus;
    g_autofree char *process =
        focus->pid ? g_strdup_printf("process %u", focus->pid) : g_strdup("all processes");
    g_autofree char *text = g_strdup_printf(
        "%s of %s%s%s%s%s, by %s", panes[screen->lower], process, focus->module ? " > " : "",
        focus->module ? focus->module : "", focus->scope ? " > " : "",
        focus->scope ? focus->scope : "", orders[screen->order]);

    return text_for_terminal(text);
}

/* Draws them just above that row, and returns the first row that they take. */
static int draw_gpus(char **lines, int bottom)
{
    int count = lines ? MIN((int)g_strv_length(lines), LINES / 3 + 1) : 0;

    if (count < 2)
        return bottom;
    for (int i = 0; i < count; i++)
        draw_line(bottom - count + i, lines[i], i ? A_NORMAL : A_BOLD);
    return bottom - count - 1;
}

void screen_draw(struct screen *screen, const struct top_tables *tables)
{
    g_autofree char *place = describe_place(screen);

    erase();
    draw_line(0, tables ? tables->title : "Recording...", A_NORMAL);
    if (tables) {
        int upper = MIN((int)tables->panes[PANE_PROCESSES].keys->len + 1, MAX((LINES - 5) / 3, 2));
        int bottom = LINES - 1 - (tables->notice != NULL);
        int end = draw_gpus(tables->gpus, bottom);

        draw_pane(&tables->panes[PANE_PROCESSES], 1, upper, &screen->cursors[0],
                  !screen->is_in_lower);
        draw_line(upper + 2,
                  tables->panes[PANE_PROCESSES].keys->len
                      ? place
                      : "No process has loaded jaxlib or PyTorch.",
                  A_UNDERLINE);
        draw_pane(&tables->panes[screen->lower], upper + 3, end - upper - 3, &screen->cursors[1],
                  screen->is_in_lower);
        if (tables->notice)
            draw_line(bottom, tables->notice, A_NORMAL);
    }
    move(LINES - 1, 0);
    clrtoeol();
    draw_line(LINES - 1, KEYS, A_DIM);
    refresh();
}

static void drill_down(struct screen *screen, const struct top_tables *tables)
{
    const GPtrArray *keys =
        tables->panes[screen->is_in_lower ? screen->lower : PANE_PROCESSES].keys;
    guint cursor = (guint)screen->cursors[screen->is_in_lower].row;
    const char *key = cursor < keys->len ? keys->pdata[cursor] : "";
    char **target = screen->lower == PANE_MODULES ? &screen->focus.module : &screen->focus.scope;

    if (!*key)
        return;
    screen->cursors[1] = (struct cursor){0};
    if (!screen->is_in_lower) {
        screen->focus.pid = (uint32_t)g_ascii_strtoull(key, NULL, 10);
        screen->is_in_lower = true;
        return;
    }
    g_free(*target);
    *target = g_strdup(key);
    screen->lower++;
}

static void go_back(struct screen *screen)
{
    struct focus *focus = &screen->focus;

    screen->lower = focus->scope ? PANE_SCOPES : PANE_MODULES;
    screen->cursors[1] = (struct cursor){0};
    if (focus->scope || focus->module) {
        g_clear_pointer(focus->scope ? &focus->scope : &focus->module, g_free);
    } else {
        focus->pid = 0;
        screen->is_in_lower = false;
    }
}

enum screen_wish screen_take_key(struct screen *screen, const struct top_tables *tables,
                                 uint64_t wait_ns)
{
    struct cursor *cursor = &screen->cursors[screen->is_in_lower];

    timeout((int)(wait_ns / NS_PER_MS));
    switch (getch()) {
    case 'q':
        return WISH_QUIT;
    case KEY_UP:
    case 'k':
        *cursor = (struct cursor){MAX(cursor->row - 1, 0)};
        return WISH_REDRAW;
    case KEY_DOWN:
    case 'j':
        *cursor = (struct cursor){cursor->row + 1};
        return WISH_REDRAW;
    case '\t':
        screen->lower = screen->lower % (PANE_COUNT - 1) + 1;
        screen->cursors[1] = (struct cursor){0};
        return WISH_REDRAW;
    case 's':
        screen->order = (screen->order + 1) % ORDER_COUNT;
        return WISH_NEW_TABLES;
    case '\n':
    case KEY_RIGHT:
        if (tables)
            drill_down(screen, tables);
        return WISH_NEW_TABLES;
    case KEY_ESCAPE:
    case KEY_LEFT:
    case KEY_BACKSPACE:
        go_back(screen);
        return WISH_NEW_TABLES;
    case ERR:
        return WISH_NOTHING;
    default: /* KEY_RESIZE among them */
        clearok(stdscr, true);
        return WISH_REDRAW;
    }
}
