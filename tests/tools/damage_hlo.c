/* damage_hlo PID MODULE ROUNDS: reads a running job's module and generated code again and again,
 * through a filter that fails reads or changes their bytes, as if the job were freeing or changing
 * them. The job itself is only read. Prints how the readings ended, as JSON. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "frameworks/xla/modules/hlo_reader.h"
#include "frameworks/xla/stacks/generated_code.h"
#include "job_module.h"

#define PAGE_WORDS 512

enum damage {
    VANISH,   /* from some read on, nothing is mapped */
    ZERO,     /* or all is zeros */
    SCRAMBLE, /* words are swapped for others nearby, which makes loops and wrong types, or for
                 noise */
    DAMAGE_COUNT,
};

struct filter {
    struct memory memory;
    struct memory *source;
    GRand *random;
    enum damage damage;
    int64_t reads_left;
};

static bool read_damaged(struct memory *memory, uint64_t address, void *data, size_t size)
{
    struct filter *filter = (struct filter *)memory;
    bool ok = filter->source->read(filter->source, address, data, size);
    int32_t words = (int32_t)MIN(size / 8, PAGE_WORDS);

    if (!ok || filter->reads_left-- > 0)
        return ok;
    if (filter->damage == ZERO)
        memset(data, 0, size);
    for (int i = 0; filter->damage == SCRAMBLE && words > 0 && i < 1 + words / 128; i++) {
        uint64_t word = g_rand_int(filter->random);

        if (word % 2)
            memcpy(&word, (char *)data + 8L * g_rand_int_range(filter->random, 0, words), 8);
        memcpy((char *)data + 8L * g_rand_int_range(filter->random, 0, words), &word, 8);
    }
    return filter->damage != VANISH;
}

static size_t count_wrong_names(const struct hlo_module *module, const struct hlo_module *truth)
{
    size_t wrong = 0;

    for (size_t i = 0; i < module->instructions->len; i++) {
        const struct hlo_instruction *read = module->instructions->pdata[i];
        const struct hlo_instruction *real = g_hash_table_lookup(truth->by_name, read->name);

        g_ptr_array_unref(hlo_list_members(module, read));
        wrong += !real ||
                 (*read->origin.op_name && strcmp(read->origin.op_name, real->origin.op_name) != 0);
    }
    return wrong;
}

static void look_into(void *unused, const struct image *image)
{
    image_place((struct image *)image, image_function(image, 0, NULL).address, NULL);
}

static void damage(const struct job_module *job, const struct hlo_module *truth, long rounds)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct filter filter = {{read_damaged}, job->view.memory, random, VANISH, INT32_MAX};
    struct xla_view view = {&filter.memory, job->view.symbols, job->view.bias};
    json_object *document = json_document();
    uint64_t refused = 0;
    uint64_t wrong = 0;

    hlo_module_free(hlo_module_read(&view, job->address, HLO_MAX_INSTRUCTIONS, NULL));

    int32_t reads = (int32_t)(INT32_MAX - filter.reads_left);
    for (long round = 0; round < rounds; round++) {
        filter.damage = (enum damage)(round % DAMAGE_COUNT);
        filter.reads_left = g_rand_int_range(random, 0, reads);

        g_autoptr(HloModule) module =
            hlo_module_read(&view, job->address, HLO_MAX_INSTRUCTIONS, NULL);
        size_t wrong_names = module ? count_wrong_names(module, truth) : 0;

        /* A swap can leave a module that is valid and different, which nothing could detect. */
        wrong += filter.damage == SCRAMBLE ? 0 : wrong_names;
        refused += !module;
        filter.reads_left = g_rand_int_range(random, 0, 50);
        generated_code_visit(&job->facts, view.memory, look_into, NULL);
    }
    json_put_count(document, "refused", refused);
    json_put_count(document, "wrong_names", wrong);
    json_print(document);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Inspector) inspector = inspector_new(NULL);
    struct job_module job;
    g_autoptr(HloModule) truth =
        argc == 4 ? job_module_read(&job, inspector, argv[1], argv[2], &error) : NULL;

    if (!truth) {
        say("%s", error ? error->message : "usage: damage_hlo PID MODULE ROUNDS");
        return EXIT_FAILURE;
    }
    damage(&job, truth, strtol(argv[3], NULL, 10));
    return EXIT_SUCCESS;
}
