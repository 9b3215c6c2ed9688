#include "frameworks/job.h"

#include "base/clock.h"
#include "capture/python_frames.h"
#include "frameworks/python/notebook.h"
#include "frameworks/python/python_code.h"
#include "frameworks/xla/attribution.h"
#include "frameworks/xla/hlo_registry.h"
#include "frameworks/xla/inference.h"
#include "frameworks/xla/onednn.h"
#include "frameworks/xla/op_names.h"
#include "frameworks/xla/op_runs.h"
#include "frameworks/xla/statements.h"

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

struct reading_timer reading_begin(const struct resolved_process *process)
{
    return (struct reading_timer){process->context->costs, clock_read(CLOCK_THREAD_CPUTIME_ID)};
}

void reading_end(const struct reading_timer *timer)
{
    timer->costs->reading_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - timer->began;
}

bool resolved_process_is_unchanged(const struct resolved_process *process)
{
    return loader_last_free(process->context->loader, process->pid) < process->now;
}

static void catch_up_with_jit(struct resolved_process *process)
{
    if (!process->jit || !process->jit_is_behind || !resolved_process_is_unchanged(process))
        return;
    BOOK_AS_READING(process);
    jit_list_read_new(process->jit, &process->memory.memory);
    if (resolved_process_is_unchanged(process)) {
        jit_list_accept(process->jit);
        process->jit_is_behind = false;
    }
}

static const struct place *find_known(const struct resolved_process *process, uint64_t address)
{
    struct image *image = code_map_find(process->code, &address);

    if (!image && process->jit)
        image = jit_list_find(process->jit, address);
    if (!image)
        image = images_find(process->library_kernels, address);
    if (image && !image_is_prepared(image)) {
        BOOK_AS_READING(process);
        image_prepare(image);
    }
    return image ? image_place(image, address) : NULL;
}

/* Reading a process's maps takes a hundred times as long as finding that they have not changed. */
void resolved_process_read_code(struct resolved_process *process)
{
    struct process_status status;

    if (process_read_status(process->pid, &status) && status.library_kb != process->library_kb) {
        BOOK_AS_READING(process);
        process->library_kb = status.library_kb;
        code_map_refresh(process->code);
    }
    if (process->xla.symbols)
        onednn_add_kernels(&process->xla, process->library_kernels);
}

static const struct place *find_place(struct code_finder *finder, uint64_t address, bool is_guess)
{
    struct resolved_process *process = (struct resolved_process *)finder;
    const struct place *place = find_known(process, address);

    if (place || is_guess)
        return place;
    catch_up_with_jit(process);
    if (!find_known(process, address) &&
        process->now >= process->code_checked_at + MAP_READ_INTERVAL) {
        process->code_checked_at = process->now;
        resolved_process_read_code(process);
    }
    return find_known(process, address);
}

static const struct place *find_bare(struct code_finder *finder, uint64_t address)
{
    struct resolved_process *process = (struct resolved_process *)finder;

    return process->jit ? bare_code_place(process->bare_code, &process->memory.memory, address)
                        : NULL;
}

struct function *resolved_process_kernel_at(struct resolved_process *process, uint64_t address)
{
    const struct place *place = is_pointer(address) ? find_known(process, address) : NULL;

    if (place)
        return image_is_generated(place->function->image) && place->function->address == address
                   ? place->function
                   : NULL;
    return is_pointer(address)
               ? bare_code_function_at(process->bare_code, &process->memory.memory, address)
               : NULL;
}

struct resolved_process *resolved_process_new(const struct resolver_context *context, pid_t pid)
{
    struct resolved_process *process = g_new(struct resolved_process, 1);

    *process = (struct resolved_process){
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
    return process;
}

void resolved_process_free(struct resolved_process *process)
{
    inference_free(process->inference);
    attribution_free(process->attribution);
    op_runs_free(process->op_runs);
    statements_free(process->statements);
    g_hash_table_unref(process->cells);
    g_hash_table_unref(process->compilers);
    op_names_free(process->op_names);
    g_hash_table_unref(process->python_code);
    g_hash_table_unref(process->gpu_programs);
    jit_list_free(process->jit);
    bare_code_free(process->bare_code);
    g_ptr_array_unref(process->library_kernels);
    code_map_free(process->code);
    g_clear_pointer(&process->facts.counts, process_counts_release);
    g_free(process);
}

void resolved_process_learn(struct resolved_process *process, const struct runtime_facts *facts)
{
    const struct jaxlib *jaxlib = facts->jaxlib;

    g_clear_pointer(&process->facts.counts, process_counts_release);
    process->facts = *facts;
    process->facts.counts = facts->counts ? g_atomic_rc_box_acquire(facts->counts) : NULL;
    if (!jaxlib || process->jit || !jaxlib->layout.jit_descriptor)
        return;

    if (jaxlib->op_calls->len > 0)
        process->xla =
            (struct xla_view){&process->memory.memory, jaxlib->symbols, facts->jaxlib_bias};
    process->jit = jit_list_new(jaxlib->layout.jit_descriptor + facts->jaxlib_bias);
    resolved_process_jit_changed(process, 0);
    resolved_process_read_code(process);
}

void resolved_process_jit_changed(struct resolved_process *process, uint64_t entry)
{
    if (entry && process->jit) {
        jit_list_remove(process->jit, entry);
        inference_forget(process->inference);
    }
    process->jit_is_behind |= !entry;
    catch_up_with_jit(process);
}

void resolved_process_module_freed(struct resolved_process *process, uint32_t id)
{
    op_names_module_freed(process->op_names, id);
    statements_forget(process->statements);
    if (bare_code_clear(process->bare_code))
        inference_forget(process->inference);
}

void resolved_process_forget(struct resolved_process *process)
{
    attribution_forget_tasks(process->attribution);
    op_runs_cut(process);
    if (loader_last_free(process->context->loader, process->pid) < process->now)
        return;
    op_names_forget(process->op_names);
    statements_forget(process->statements);
    g_hash_table_remove_all(process->gpu_programs);
    bare_code_clear(process->bare_code);
    inference_forget(process->inference);
    if (process->jit)
        jit_list_clear(process->jit);
    process->jit_is_behind = true;
}

static struct known_code *find_code(struct resolved_process *process,
                                    const struct python_frame *frame)
{
    struct known_code *known =
        g_hash_table_lookup(process->python_code, GSIZE_TO_POINTER(frame->code));

    if (known && known->fingerprint == frame->fingerprint)
        return known;

    struct python_code *code =
        process->facts.python.frames.interpreters
            ? python_code_read(&process->memory.memory, &process->facts.python, frame)
            : NULL;
    if (!code)
        return NULL;
    if (g_hash_table_size(process->python_code) == MAX_PYTHON_CODES)
        g_hash_table_remove_all(process->python_code);
    known = g_new(struct known_code, 1);
    *known = (struct known_code){frame->fingerprint, code, g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(process->python_code, GSIZE_TO_POINTER(frame->code), known);
    return known;
}

const char *resolved_process_python_function(struct resolved_process *process,
                                             const struct python_frame *frame)
{
    const struct known_code *known = find_code(process, frame);

    return known ? known->code->name : NULL;
}

static const char *name_file(struct resolved_process *process, const char *file)
{
    if (!notebook_is_cell(file))
        return file;

    char *cell = g_hash_table_lookup(process->cells, file);
    if (!cell) {
        BOOK_AS_READING(process);

        if (g_hash_table_size(process->cells) == MAX_PYTHON_CODES)
            g_hash_table_remove_all(process->cells);
        cell = notebook_name_cell(&process->memory.memory, &process->facts.python, file);
        g_hash_table_insert(process->cells, g_strdup(file), cell);
    }
    return cell;
}

uint32_t resolved_process_define_line(struct resolved_process *process, const char *function,
                                      const char *file, uint32_t line, uint32_t caller)
{
    return define_traced_frame(process->context->definitions, python_frame_kind(file), function,
                               name_file(process, file), line, caller);
}

uint32_t resolved_process_python_frame(struct resolved_process *process,
                                       const struct python_frame *frame)
{
    struct definitions *definitions = process->context->definitions;
    const struct known_code *known = find_code(process, frame);

    if (!known)
        return define_frame(definitions, FRAME_PYTHON, "", "", 0);

    uint32_t id =
        GPOINTER_TO_UINT(g_hash_table_lookup(known->frame_ids, GUINT_TO_POINTER(frame->position)));
    if (!id) {
        int64_t offset = (int64_t)frame->position - process->facts.python.frames.code_instructions;

        id = resolved_process_define_line(process, known->code->name, known->code->file,
                                          python_code_line(known->code, offset), 0);
        g_hash_table_insert(known->frame_ids, GUINT_TO_POINTER(frame->position),
                            GUINT_TO_POINTER(id));
    }
    return id;
}

uint32_t resolved_process_gpu_program(struct resolved_process *process, uint64_t module)
{
    GHashTable *programs = process->gpu_programs;
    const struct jaxlib *plugin = process->facts.plugin;
    void *program = NULL;

    if (!plugin || !module ||
        g_hash_table_lookup_extended(programs, GSIZE_TO_POINTER(module), NULL, &program))
        return GPOINTER_TO_UINT(program);

    BOOK_AS_READING(process);
    struct xla_view view = {&process->memory.memory, plugin->symbols, process->facts.plugin_bias};
    g_autoptr(GArray) entries = hlo_registry_list(&view, HLO_ANY_ID);
    uint32_t found = 0;

    /* The table keeps freed entries' bytes, and ids count up. */
    for (size_t i = 0; i < entries->len; i++)
        if (g_array_index(entries, struct hlo_registration, i).module == module)
            found = MAX(found, g_array_index(entries, struct hlo_registration, i).id + 1);
    if (!resolved_process_is_unchanged(process))
        return 0;
    if (g_hash_table_size(programs) == MAX_GPU_PROGRAMS)
        g_hash_table_remove_all(programs);
    g_hash_table_insert(programs, GSIZE_TO_POINTER(module), GUINT_TO_POINTER(found));
    process->facts.counts->modules++;
    return found;
}
