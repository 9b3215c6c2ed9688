#include "replay/redaction.h"

#include <string.h>

#include "replay/memory.h"

#define SPACES " \t\r\n"

/* What comes before a guard's first string, where a key such as ['mask'] is a name and no string.
 */
#define GUARD_WITHOUT_STRINGS "^([^'\"]|(?<=[\\w\\])]\\[)'\\w+'(?=\\]))*+"
#define GUARD_ON_TENSOR "^this guard failed: tensor '[^ ]*' [^'\"]*$"
#define FAILED_ALLOCATION                                                                          \
    "^(Out of memory|Failed to)( while trying to)? allocat(e|ing)( request for)? [0-9.]+ "         \
    "?\\w{1,5}\\b"

/* What the text has at its start, or NULL. */
static char *match_start(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
}

/* A job that sets its title can put its arguments into its name, and its threads' names. */
static char *cut_arguments(const char *name)
{
    const char *option = strstr(name, " -");

    return g_strndup(name, MIN(option ? (size_t)(option - name) : SIZE_MAX, strcspn(name, "=")));
}

/* Unless it is a path, it may be a title such as "worker redis://host" or "worker[tenant]". */
static char *cut_program(const char *word)
{
    return *word == '/' ? g_strdup(word) : g_strndup(word, strcspn(word, SPACES "=[("));
}

/* A title is one word that holds a whole command line, and then perhaps some empty ones. */
static GPtrArray *split_command(const char *const *words, size_t count)
{
    GPtrArray *split = g_ptr_array_new_with_free_func(g_free);

    while (count > 0 && !words[count - 1][strspn(words[count - 1], SPACES)])
        count--;
    for (size_t i = 0; count > 1 && i < count; i++)
        g_ptr_array_add(split,
                        strpbrk(words[i], SPACES) ? cut_arguments(words[i]) : g_strdup(words[i]));
    for (const char *at = count == 1 ? *words : ""; *(at += strspn(at, SPACES));
         at += strcspn(at, SPACES))
        g_ptr_array_add(split, g_strndup(at, strcspn(at, SPACES)));
    return split;
}

/* Python's options can be joined, as in -uc, and so can their values, as in -mpip. */
static void add_script(GStrvBuilder *kept, char *const *word, char *const *end)
{
    for (; word < end && **word == '-' && (*word)[1]; word++) {
        const char *letter = (*word)[1] == '-' ? NULL : strpbrk(*word, "cmWX");
        const char *value = !letter ? NULL : letter[1] ? letter + 1 : word + 1 < end ? *++word : "";

        if (letter && *letter == 'c')
            g_strv_builder_add(kept, "-c");
        if (letter && *letter == 'm')
            g_strv_builder_add_many(kept, "-m", value, NULL);
        if (letter && (*letter == 'c' || *letter == 'm'))
            return;
        word += g_str_equal(*word, "--check-hash-based-pycs") && word + 1 < end;
    }
    if (word < end && **word != '-')
        g_strv_builder_add(kept, *word);
}

char **redact_command(const char *const *words, size_t count)
{
    g_autoptr(GPtrArray) split = split_command(words, count);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    char *const *program = (char *const *)split->pdata;

    if (split->len > 0) {
        g_autofree char *path = cut_program(*program);
        g_autofree char *name = g_path_get_basename(path);

        g_strv_builder_add(kept, path);
        if (strstr(name, "python"))
            add_script(kept, program + 1, program + split->len);
    }
    return g_strv_builder_end(kept);
}

/* A guard is prose around Python, and may be cut short, so its quotes cannot be paired. */
static char *redact_guard(const char *reason)
{
    g_autofree char *start = match_start(GUARD_ON_TENSOR, reason);

    start = start ? start : match_start(GUARD_WITHOUT_STRINGS, reason);
    return g_strconcat(start ? start : "", g_strcmp0(start, reason) == 0 ? "" : "<str>", NULL);
}

/* Captures with no public reason have the values unescaped, and cut a long one with "…". */
static char *cut_static_values(const char *reason)
{
    const char *values = strstr(reason, " changed: ");

    return values && (strchr(values, '\'') || strstr(values, "…"))
               ? g_strndup(reason, (size_t)(values - reason) + strlen(" changed"))
               : g_strdup(reason);
}

static const char *find_keyword(const struct record *record, const char *key)
{
    for (size_t i = 1; i + 1 < record->string_count; i += 2)
        if (g_str_equal(record->strings[i], key))
            return record->strings[i + 1];
    return "";
}

static char *redact_reason(const struct record *record, const char *reason)
{
    static const char *const without_values[] = {CAUSE_SHAPE,    CAUSE_TYPE,     CAUSE_STRUCTURE,
                                                 CAUSE_SHARDING, CAUSE_FUNCTION, NULL};
    const char *cause = find_keyword(record, COMPILE_CAUSE);
    const char *public = find_keyword(record, COMPILE_PUBLIC_REASON);

    if (*public)
        return g_strdup(public);
    if (g_strv_contains(without_values, cause))
        return g_strdup(reason);
    return g_str_equal(cause, CAUSE_STATIC) ? cut_static_values(reason) : redact_guard(reason);
}

static char *redact_message(const char *message)
{
    g_autofree char *start = match_start(FAILED_ALLOCATION, message);

    return start ? g_strconcat(start, ".", NULL)
                 : g_strdup(is_about_allocation(message) ? "Out of memory." : "");
}

/* Takes over `text`, and returns whether it differs from the string that it replaces. */
static bool replace(struct record *record, GPtrArray *room, size_t index, char *text)
{
    bool differs = !g_str_equal(record_string(record, index), text);

    g_ptr_array_set_size(room, 0);
    for (size_t i = 0; i < record->string_count; i++)
        g_ptr_array_add(room, i == index ? text : g_strdup(record_string(record, i)));
    record->strings = (const char *const *)room->pdata;
    return differs;
}

static void redact_process(struct record *record, GPtrArray *room)
{
    g_autofree char **words = redact_command(record->strings, record->string_count);

    g_ptr_array_set_size(room, 0);
    for (char **word = words; *word; word++)
        g_ptr_array_add(room, *word);
    record->strings = (const char *const *)room->pdata;
    record->string_count = room->len;
}

static bool redact_compile(struct record *record, GPtrArray *room)
{
    for (size_t i = 1; record->span.kind == SPAN_COMPILE && i + 1 < record->string_count; i += 2)
        if (g_str_equal(record->strings[i], COMPILE_REASON))
            return replace(record, room, i + 1,
                           redact_reason(record, record_string(record, i + 1)));
    return false;
}

static bool keeps_strings(uint64_t type)
{
    static const uint8_t types[] = {
        /* These hold names, shapes and jitscope's own words. */
        RECORD_START, RECORD_NOTICE, RECORD_WINDOW, RECORD_FRAME, RECORD_OP, RECORD_OP_MEMBER,
        RECORD_THREAD_LABEL, RECORD_GPU_DEVICE, RECORD_IDENTITY, RECORD_LAUNCHES, RECORD_ARRAYS,
        RECORD_ALLOCATOR, RECORD_PLAN, RECORD_BUFFER, RECORD_COLLECTIVE_CALL, RECORD_GPU_STATE,
        RECORD_GROUP_STANDING,
        /* These are redacted where they are written, or are in no output. */
        RECORD_SOURCE, RECORD_HLO, RECORD_RANK};

    return type <= UINT8_MAX && memchr(types, (int)type, sizeof(types));
}

void redact_record(struct record *record, GPtrArray *room, struct timeline *timeline)
{
    if (record->string_count == 0)
        return;

    switch (record->type) {
    case RECORD_PROCESS:
        redact_process(record, room);
        break;
    case RECORD_THREAD:
    case RECORD_NEIGHBOUR:
        timeline->lacks_evidence |= replace(record, room, 0, cut_arguments(*record->strings));
        break;
    case RECORD_BEGIN:
    case RECORD_ARGUMENTS:
        timeline->lacks_evidence |= redact_compile(record, room);
        break;
    case RECORD_EXHAUSTED:
        timeline->lacks_evidence |= replace(record, room, 0, redact_message(*record->strings));
        break;
    default: /* a new type of record has no strings in an export until it is listed */
        record->string_count = keeps_strings(record->type) ? record->string_count : 0;
    }
}
