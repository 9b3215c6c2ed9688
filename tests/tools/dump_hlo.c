/* dump_hlo PID MODULE: prints, as JSON, each instruction of a running job's module as jitscope
 * reads it, and how long the reading took. */
#include "base/json.h"
#include "job_module.h"

static void put_stack(json_object *array, const struct hlo_frame *frame)
{
    for (; frame; frame = frame->caller) {
        g_autofree char *text =
            g_strdup_printf("%s %s:%u", frame->function, frame->file, frame->line);

        json_append_text(array, text);
    }
}

static void print_module(const struct hlo_module *module, uint64_t took_ns)
{
    json_object *document = json_document();
    json_object *rows = json_put_array(document, "instructions");

    json_put_count(document, "read_ns", took_ns);
    for (size_t i = 0; i < module->instructions->len; i++) {
        const struct hlo_instruction *instruction = module->instructions->pdata[i];
        g_autoptr(GPtrArray) members = hlo_list_members(module, instruction);
        json_object *row = json_append_object(rows);
        json_object *names = json_put_array(row, "members");
        json_object *operands = json_put_array(row, "operands");

        json_put_text(row, "name", instruction->name);
        json_put_text(row, "op_name", instruction->origin.op_name);
        put_stack(json_put_array(row, "stack"), instruction->origin.frame);
        json_put_text(row, "shape", instruction->shape.text);
        for (size_t k = 0; k < instruction->operand_count; k++)
            json_append_text(operands, instruction->operands[k]->name);

        for (size_t m = 0; m < members->len; m++)
            json_append_text(names, ((const struct hlo_instruction *)members->pdata[m])->name);
    }
    json_print(document);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Inspector) inspector = inspector_new(NULL);
    struct job_module job;
    g_autoptr(HloModule) module =
        argc == 3 ? job_module_read(&job, inspector, argv[1], argv[2], &error) : NULL;

    if (!module) {
        say("%s", error ? error->message : "usage: dump_hlo PID MODULE");
        return EXIT_FAILURE;
    }
    print_module(module, clock_now() - job.began);
    return EXIT_SUCCESS;
}
