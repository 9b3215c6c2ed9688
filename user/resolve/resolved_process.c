#include "resolve/resolved_process.h"

#include "base/clock.h"
#include "frameworks/python/notebook.h"
#include "frameworks/python/python_code.h"
#include "frameworks/xla/hlo_registry.h"
#include "frameworks/xla/onednn.h"
#include "resolve/attribution.h"
#include "resolve/inference.h"
#include "resolve/op_names.h"
#include "resolve/op_runs.h"
#include "resolve/statements.h"

#define MAP_READ_INTERVAL (50 * NS_PER_MS)
#define MAX_GPU_PROGRAMS 100000
#define MAX_PYTHON_CODES 50000

struct known_code {
    uint32_t fingerprint;
    struct python_code *code;
    GHashTable *frame_ids; /* by position */
};

static void free_known_code(void *data)
{
    struct known_code *known = data;

    python_code_free(known->code);
    g_hash_table_unref(known->frame_ids);
    g_free(known);
}

struct reading_timer reading_begin(const struct subject *subject)
{
    return (struct reading_timer){subject->context->costs, clock_read(CLOCK_THREAD_CPUTIME_ID)};
}

void reading_end(const struct reading_timer *timer)
{
    timer->costs->reading_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - timer->began;
}

bool subject_is_unchanged(const struct subject *subject)
{
    return loader_last_free(subject->context->loader, subject->pid) < subject->now;
}

static void catch_up_with_jit(struct subject *subject)
{
    if (!subject->jit || !subject->jit_is_behind || !subject_is_unchanged(subject))
        return;
    BOOK_AS_READING(subject);
    jit_list_read_new(subject->jit, &subject->memory.memory);
    if (subject_is_unchanged(subject)) {
        jit_list_accept(subject->jit);
        subject->jit_is_behind = false;
    }
}

static const struct place *find_known(const struct subject *subject, uint64_t address)
{
    struct image *image = code_map_find(subject->code, &address);

    if (!image && subject->jit)
        image = jit_list_find(subject->jit, address);
    if (!image)
        image = images_find(subject->library_kernels, address);
    if (image && !image_is_prepared(image)) {
        BOOK_AS_READING(subject);
        image_prepare(image);
    }
    return image ? image_place(image, address) : NULL;
}

/* Reading a process's maps takes a hundred times as long as finding that they have not changed. */
void subject_read_code(struct subject *subject)
{
    struct process_status status;

    if (process_read_status(subject->pid, &status) && status.library_kb != subject->library_kb) {
        BOOK_AS_READING(subject);
        subject->library_kb = status.library_kb;
        code_map_refresh(subject->code);
    }
    if (subject->xla.symbols)
        onednn_add_kernels(&subject->xla, subject->library_kernels);
}

static const struct place *find_place(struct code_finder *finder, uint64_t address, bool is_guess)
{
    struct subject *subject = (struct subject *)finder;
    const struct place *place = find_known(subject, address);

    if (place || is_guess)
        return place;
    catch_up_with_jit(subject);
    if (!find_known(subject, address) &&
        subject->now >= subject->code_checked_at + MAP_READ_INTERVAL) {
        subject->code_checked_at = subject->now;
        subject_read_code(subject);
    }
    return find_known(subject, address);
}

static const struct place *find_bare(struct code_finder *finder, uint64_t address)
{
    struct subject *subject = (struct subject *)finder;

    return subject->jit ? bare_code_place(subject->bare_code, &subject->memory.memory, address)
                        : NULL;
}

struct function *subject_kernel_at(struct subject *subject, uint64_t address)
{
    const struct place *place = is_pointer(address) ? find_known(subject, address) : NULL;

    if (place)
        return image_is_generated(place->function->image) && place->function->address == address
                   ? place->function
                   : NULL;
    return is_pointer(address)
               ? bare_code_function_at(subject->bare_code, &subject->memory.memory, address)
               : NULL;
}

struct subject *subject_new(const struct resolver_context *context, pid_t pid)
{
    struct subject *subject = g_new(struct subject, 1);

    *subject = (struct subject){
        .finder = {find_place, find_bare},
        .bare_code = bare_code_new(),
        .context = context,
        .pid = pid,
        .memory = process_memory(pid),
        .code = code_map_new(context->images, pid),
        .library_kb = UINT64_MAX,
        .library_kernels = g_ptr_array_new_with_free_func((GDestroyNotify)image_free),
        .python_code = g_hash_table_new_full(NULL, NULL, NULL, free_known_code),
        .compilers = g_hash_table_new(NULL, NULL),
        .gpu_programs = g_hash_table_new(NULL, NULL),
        .op_names = op_names_new(),
        .op_runs = op_runs_new(),
        .statements = statements_new(),
        .cells = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .attribution = attribution_new(),
        .inference = inference_new(),
    };
    return subject;
}

void subject_free(struct subject *subject)
{
    inference_free(subject->inference);
    attribution_free(subject->attribution);
    op_runs_free(subject->op_runs);
    statements_free(subject->statements);
    g_hash_table_unref(subject->cells);
    g_hash_table_unref(subject->compilers);
    op_names_free(subject->op_names);
    g_hash_table_unref(subject->python_code);
    g_hash_table_unref(subject->gpu_programs);
    jit_list_free(subject->jit);
    bare_code_free(subject->bare_code);
    g_ptr_array_unref(subject->library_kernels);
    code_map_free(subject->code);
    g_clear_pointer(&subject->facts.census, census_release);
    g_free(subject);
}

void subject_learn(struct subject *subject, const struct runtime_facts *facts)
{
    const struct jaxlib *jaxlib = facts->jaxlib;

    g_clear_pointer(&subject->facts.census, census_release);
    subject->facts = *facts;
    subject->facts.census = facts->census ? g_atomic_rc_box_acquire(facts->census) : NULL;
    if (!jaxlib || subject->jit || !jaxlib->layout.jit_descriptor)
        return;

    if (jaxlib->op_calls->len > 0)
        subject->xla =
            (struct xla_view){&subject->memory.memory, jaxlib->symbols, facts->jaxlib_bias};
    subject->jit = jit_list_new(jaxlib->layout.jit_descriptor + facts->jaxlib_bias);
    subject_jit_changed(subject, 0);
    subject_read_code(subject);
}

void subject_jit_changed(struct subject *subject, uint64_t entry)
{
    if (entry && subject->jit) {
        jit_list_remove(subject->jit, entry);
        inference_forget(subject->inference);
    }
    subject->jit_is_behind |= !entry;
    catch_up_with_jit(subject);
}

void subject_module_freed(struct subject *subject, uint32_t id)
{
    op_names_module_freed(subject->op_names, id);
    statements_forget(subject->statements);
    if (bare_code_clear(subject->bare_code))
        inference_forget(subject->inference);
}

void subject_forget(struct subject *subject)
{
    attribution_forget_tasks(subject->attribution);
    op_runs_cut(subject);
    if (loader_last_free(subject->context->loader, subject->pid) < subject->now)
        return;
    op_names_forget(subject->op_names);
    statements_forget(subject->statements);
    g_hash_table_remove_all(subject->gpu_programs);
    bare_code_clear(subject->bare_code);
    inference_forget(subject->inference);
    if (subject->jit)
        jit_list_clear(subject->jit);
    subject->jit_is_behind = true;
}

static struct known_code *find_code(struct subject *subject, const struct python_frame *frame)
{
    struct known_code *known =
        g_hash_table_lookup(subject->python_code, GSIZE_TO_POINTER(frame->code));

    if (known && known->fingerprint == frame->fingerprint)
        return known;

    struct python_code *code =
        subject->facts.python.frames.interpreters
            ? python_code_read(&subject->memory.memory, &subject->facts.python, frame)
            : NULL;
    if (!code)
        return NULL;
    if (g_hash_table_size(subject->python_code) == MAX_PYTHON_CODES)
        g_hash_table_remove_all(subject->python_code);
    known = g_new(struct known_code, 1);
    *known = (struct known_code){frame->fingerprint, code, g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(subject->python_code, GSIZE_TO_POINTER(frame->code), known);
    return known;
}

const char *subject_python_function(struct subject *subject, const struct python_frame *frame)
{
    const struct known_code *known = find_code(subject, frame);

    return known ? known->code->name : NULL;
}

static const char *name_file(struct subject *subject, const char *file)
{
    if (!notebook_is_cell(file))
        return file;

    char *cell = g_hash_table_lookup(subject->cells, file);
    if (!cell) {
        BOOK_AS_READING(subject);

        if (g_hash_table_size(subject->cells) == MAX_PYTHON_CODES)
            g_hash_table_remove_all(subject->cells);
        cell = notebook_name_cell(&subject->memory.memory, &subject->facts.python, file);
        g_hash_table_insert(subject->cells, g_strdup(file), cell);
    }
    return cell;
}

uint32_t subject_define_line(struct subject *subject, const char *function, const char *file,
                             uint32_t line, uint32_t caller)
{
    return define_traced_frame(subject->context->definitions,
                               cpython_is_library(file) ? FRAME_PYTHON_LIBRARY : FRAME_PYTHON,
                               function, name_file(subject, file), line, caller);
}

uint32_t subject_python_frame(struct subject *subject, const struct python_frame *frame)
{
    struct definitions *definitions = subject->context->definitions;
    const struct known_code *known = find_code(subject, frame);

    if (!known)
        return define_frame(definitions, FRAME_PYTHON, "", "", 0);

    uint32_t id =
        GPOINTER_TO_UINT(g_hash_table_lookup(known->frame_ids, GUINT_TO_POINTER(frame->position)));
    if (!id) {
        int64_t offset = (int64_t)frame->position - subject->facts.python.frames.code_instructions;

        id = subject_define_line(subject, known->code->name, known->code->file,
                                 python_code_line(known->code, offset), 0);
        g_hash_table_insert(known->frame_ids, GUINT_TO_POINTER(frame->position),
                            GUINT_TO_POINTER(id));
    }
    return id;
}

uint32_t subject_gpu_program(struct subject *subject, uint64_t module)
{
    GHashTable *programs = subject->gpu_programs;
    const struct jaxlib *plugin = subject->facts.plugin;
    void *program = NULL;

    if (!plugin || !module ||
        g_hash_table_lookup_extended(programs, GSIZE_TO_POINTER(module), NULL, &program))
        return GPOINTER_TO_UINT(program);

    BOOK_AS_READING(subject);
    struct xla_view view = {&subject->memory.memory, plugin->symbols, subject->facts.plugin_bias};
    g_autoptr(GArray) entries = hlo_registry_list(&view, HLO_ANY_ID);
    uint32_t found = 0;

    /* The table keeps freed entries' bytes, and ids count up. */
    for (size_t i = 0; i < entries->len; i++)
        if (g_array_index(entries, struct hlo_registration, i).module == module)
            found = MAX(found, g_array_index(entries, struct hlo_registration, i).id + 1);
    if (!subject_is_unchanged(subject))
        return 0;
    if (g_hash_table_size(programs) == MAX_GPU_PROGRAMS)
        g_hash_table_remove_all(programs);
    g_hash_table_insert(programs, GSIZE_TO_POINTER(module), GUINT_TO_POINTER(found));
    subject->facts.census->modules++;
    return found;
}
