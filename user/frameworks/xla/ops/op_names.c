#include "frameworks/xla/ops/op_names.h"

#include "base/clock.h"
#include "frameworks/xla/memory/peak_buffers.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/modules/module_index.h"
#include "frameworks/xla/ops/op_records.h"
#include "frameworks/xla/stacks/generated_code.h"
#include "frameworks/xla/stacks/peers.h"
#include "hlo/likeness.h"

#define MAX_ADDRESSES 500000
#define MAX_KEPT_INSTRUCTIONS 2000000
#define MAX_THUNK_WORDS 512
#define MAX_IDLE_INSTRUCTIONS 4096

/* An address that holds no thunk may get one. */
#define DOUBT_INTERVAL NS_PER_SECOND

struct known_module {
    struct hlo_module *hlo; /* NULL if it could not be read */
    uint32_t id;
    GHashTable *ops;   /* an op's name to its id */
    GHashTable *twins; /* see hlo_group_twins(); NULL until it is needed */
};

struct home {
    uint64_t thunk;
    uint64_t kernel; /* or 0 */
    bool has_sought_kernel;
    guint module;               /* the hash of its name */
    struct known_module *known; /* or NULL */
    char op[];
};

struct op_names {
    GHashTable *thunks; /* address to op id */
    GHashTable *not_thunks;
    GHashTable *homes; /* op id to struct home */
    uint64_t doubted_at;
    GHashTable *modules; /* XLA's id to struct known_module */
    size_t kept_instructions;
    GHashTable *checked; /* addresses of modules */
    struct module_index *index;
};

static void free_module(void *data)
{
    struct known_module *module = data;

    hlo_module_free(module->hlo);
    g_hash_table_unref(module->ops);
    g_clear_pointer(&module->twins, g_hash_table_unref);
    g_free(module);
}

struct op_names *op_names_new(void)
{
    struct op_names *names = g_new0(struct op_names, 1);

    names->thunks = g_hash_table_new(NULL, NULL);
    names->not_thunks = g_hash_table_new(NULL, NULL);
    names->homes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    names->modules = g_hash_table_new_full(NULL, NULL, NULL, free_module);
    names->checked = g_hash_table_new(NULL, NULL);
    names->index = module_index_new();
    return names;
}

void op_names_free(struct op_names *names)
{
    g_hash_table_unref(names->thunks);
    g_hash_table_unref(names->not_thunks);
    g_hash_table_unref(names->homes);
    g_hash_table_unref(names->modules);
    g_hash_table_unref(names->checked);
    module_index_free(names->index);
    g_free(names);
}

void op_names_module_freed(struct op_names *names, uint32_t id)
{
    const struct known_module *module = g_hash_table_lookup(names->modules, GUINT_TO_POINTER(id));

    names->kept_instructions -= module && module->hlo ? module->hlo->instructions->len : 0;
    g_hash_table_remove(names->modules, GUINT_TO_POINTER(id));
    g_hash_table_remove_all(names->homes);
    g_hash_table_remove_all(names->thunks);
    g_hash_table_remove_all(names->checked);
    module_index_note_freed(names->index, id);
}

void op_names_module_made(struct op_names *names)
{
    module_index_note_made(names->index);
}

uint64_t op_names_mark(const struct xla_process *process)
{
    return process->xla.symbols
               ? module_index_mark(process->op_names->index, &process->xla, process->python,
                                   process->facts->jaxlib->layout.executable_module)
               : 0;
}

void op_names_forget(struct op_names *names)
{
    g_hash_table_remove_all(names->modules);
    names->kept_instructions = 0;
    module_index_expire(names->index);
    op_names_module_freed(names, 0);
}

/* NULL if the process changed meanwhile, so that it is worth another try. */
static struct known_module *read_module(struct xla_process *process,
                                        const struct module_place *place, const char *name)
{
    struct op_names *names = process->op_names;
    const struct hlo_registration *entry = &place->entry;
    struct known_module *module = g_hash_table_lookup(names->modules, GUINT_TO_POINTER(entry->id));
    g_autoptr(GError) error = NULL;

    if (module)
        return module;

    g_autoptr(HloModule) hlo =
        hlo_module_read(&process->xla, entry->module, HLO_MAX_INSTRUCTIONS, &error);
    if (!job_is_unchanged(process->job) || (!hlo && process_has_exited(process->job->pid)))
        return NULL;
    if (!hlo)
        define_notice(process->job->context->definitions, "module_unreadable version module cause",
                      "jaxlib %s: the scopes and lines of %s are not recorded, because %s",
                      process->facts->version, name, error->message);
    if (hlo && !hlo->has_shapes)
        define_notice(process->job->context->definitions, "no_shapes version",
                      "jaxlib %s: shapes could not be read, so ops have none, and a fused op is "
                      "divided equally among its scopes (a newer jitscope may know this jaxlib)",
                      process->facts->version);
    if (hlo && place->is_from_cache)
        define_notice(
            process->job->context->definitions, "persistent_cache pid",
            "process %d runs executables from the persistent compilation cache, whose key "
            "ignores metadata: their scopes and lines are those of the script that "
            "filled the cache, which may be older (jax_compilation_cache_include_"
            "metadata_in_key=True prevents that)",
            process->job->pid);

    if (hlo && place->executable)
        peak_buffers_write(process, place->executable, entry->id + 1, hlo);

    names->kept_instructions += hlo ? hlo->instructions->len : 0;
    module = g_new(struct known_module, 1);
    *module = (struct known_module){g_steal_pointer(&hlo), entry->id,
                                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_hash_table_insert(names->modules, GUINT_TO_POINTER(entry->id), module);
    return module;
}

static const struct hlo_instruction *instruction_of(const struct known_module *module,
                                                    const struct thunk *thunk)
{
    return module && module->hlo && strcmp(module->hlo->name, thunk->module) == 0
               ? g_hash_table_lookup(module->hlo->by_name, thunk->op)
               : NULL;
}

static uint32_t define_thunk(struct xla_process *process, const struct known_module *module,
                             const struct thunk *thunk)
{
    uint32_t id = module ? GPOINTER_TO_UINT(g_hash_table_lookup(module->ops, thunk->op)) : 0;

    if (id)
        return id;
    id = op_records_write(process, thunk, module ? module->id + 1 : 0, module ? module->hlo : NULL,
                          instruction_of(module, thunk));
    if (module)
        g_hash_table_insert(module->ops, g_strdup(thunk->op), GUINT_TO_POINTER(id));
    return id;
}

/* Sets `known` to its module, if that has its instruction. */
static uint32_t name_thunk(struct xla_process *process, uint64_t address, const struct thunk *thunk,
                           struct known_module **known)
{
    BOOK_AS_READING(process->job);
    struct module_place place =
        module_index_find(process->op_names->index, &process->xla, process->python,
                          process->facts->jaxlib->layout.executable_module, address, thunk);
    struct known_module *module =
        place.entry.module ? read_module(process, &place, thunk->module) : NULL;

    if (!job_is_unchanged(process->job))
        return 0;
    if (!module)
        define_notice(process->job->context->definitions, "module_not_found module",
                      "some ops of %s have no scope or line: their module was gone, or could not "
                      "be told from another of that name",
                      thunk->module);
    *known = instruction_of(module, thunk) ? module : NULL;
    return define_thunk(process, module, thunk);
}

uint32_t op_names_find(struct xla_process *process, uint64_t address)
{
    struct op_names *names = process->op_names;
    void *key = GSIZE_TO_POINTER(address);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(names->thunks, key));
    struct known_module *known = NULL;
    struct thunk thunk;

    if (id || !is_pointer(address) || !process->xla.symbols)
        return id;
    if (process->job->now > names->doubted_at + DOUBT_INTERVAL) {
        g_hash_table_remove_all(names->not_thunks);
        names->doubted_at = process->job->now;
    }
    if (g_hash_table_size(names->thunks) >= MAX_ADDRESSES ||
        names->kept_instructions > MAX_KEPT_INSTRUCTIONS)
        op_names_forget(names);
    if (g_hash_table_contains(names->not_thunks, key))
        return 0;
    if (!thunk_read(&process->xla, address, &thunk)) {
        g_hash_table_add(names->not_thunks, key);
        return 0;
    }
    if (job_is_unchanged(process->job) && (id = name_thunk(process, address, &thunk, &known))) {
        struct home *home = g_malloc0(sizeof(*home) + strlen(thunk.op) + 1);

        home->thunk = address;
        home->known = known;
        home->module = g_str_hash(thunk.module);
        memcpy(home->op, thunk.op, strlen(thunk.op) + 1);
        g_hash_table_insert(names->homes, GUINT_TO_POINTER(id), home);
        g_hash_table_insert(names->thunks, key, GUINT_TO_POINTER(id));
    }
    return id;
}

guint op_names_module(const struct op_names *names, uint32_t op)
{
    const struct home *home = g_hash_table_lookup(names->homes, GUINT_TO_POINTER(op));

    return home ? home->module : 0;
}

const char *op_names_name(const struct op_names *names, uint32_t op)
{
    const struct home *home = g_hash_table_lookup(names->homes, GUINT_TO_POINTER(op));

    return home ? home->op : NULL;
}

/* A thunk that has run holds its kernel's address, and no other kernel's before that. */
struct function *op_names_kernel(struct xla_process *process, uint32_t op)
{
    struct home *home = g_hash_table_lookup(process->op_names->homes, GUINT_TO_POINTER(op));

    if (home && !home->has_sought_kernel &&
        xla_is_a(&process->xla, home->thunk, JAXLIB_KERNEL_THUNK_VTABLES)) {
        uint64_t words[MAX_THUNK_WORDS];

        BOOK_AS_READING(process->job);
        job_read_maps(process->job);
        memory_read_some(&process->job->memory.memory, home->thunk, words, sizeof(words));
        bool is_sound = job_is_unchanged(process->job);
        for (size_t i = 0; is_sound && !home->kernel && i < MAX_THUNK_WORDS; i++)
            home->kernel = generated_kernel_at(process, words[i]) ? words[i] : 0;
    }
    if (!home)
        return NULL;
    home->has_sought_kernel = true;

    struct function *kernel = generated_kernel_at(process, home->kernel);
    bare_code_name(process->bare_code, kernel, home->op);
    return kernel;
}

void op_names_add_peers(struct xla_process *process, uint32_t op, const struct function *kernel)
{
    const struct home *home = g_hash_table_lookup(process->op_names->homes, GUINT_TO_POINTER(op));
    struct known_module *module = home ? home->known : NULL;

    if (!module || !module->hlo->has_shapes || peers_has(process->peers, op))
        return;

    const struct hlo_instruction *own = g_hash_table_lookup(module->hlo->by_name, home->op);
    struct hlo_likeness likeness = hlo_likeness_of(module->hlo, own);
    struct peer_group group = {
        .program = module->id, .kind = kernel ? likeness.look : likeness.kind, .kernel = kernel};

    peers_add(process->peers, group, op, likeness.work);
    if (kernel)
        return;
    if (!module->twins)
        module->twins = hlo_group_twins(module->hlo);

    const GPtrArray *twins = g_hash_table_lookup(module->twins, GSIZE_TO_POINTER(likeness.look));
    struct thunk thunk = {.module_id = module->id};
    g_strlcpy(thunk.module, module->hlo->name, sizeof(thunk.module));
    for (size_t i = 0; twins && i < MIN(twins->len, MAX_PEERS); i++) {
        g_strlcpy(thunk.op, ((struct hlo_instruction *)twins->pdata[i])->name, sizeof(thunk.op));
        peers_add(process->peers, group, define_thunk(process, module, &thunk), likeness.work);
    }
}

void op_names_check_module(struct xla_process *process, uint64_t address, const char *name,
                           bool only_copies)
{
    struct op_names *names = process->op_names;

    if (!process->xla.symbols || !g_hash_table_add(names->checked, GSIZE_TO_POINTER(address)))
        return;

    process->job->facts.counts->modules++;
    g_hash_table_remove_all(names->not_thunks); /* it may be new, with thunks that are new */
    if (!only_copies || hlo_may_be_idle(name))
        return;

    /* The module tells a copy that the user asked for. A job that exits at once leaves none. */
    BOOK_AS_READING(process->job);
    g_autoptr(HloModule) module =
        hlo_module_read(&process->xla, address, MAX_IDLE_INSTRUCTIONS, NULL);
    if (!module || !job_is_unchanged(process->job) || hlo_module_is_idle(module))
        define_notice(process->job->context->definitions, "no_ops module",
                      "an executable of %s ran no ops, or only copies: XLA removes work that the "
                      "function's result "
                      "does not use, and its scopes with it (return what you want to measure)",
                      name);
}
