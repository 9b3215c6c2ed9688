#include "hlo/inherit.h"

#include "hlo/work.h"

#define MAX_NESTING 64

/* Its own scope counts unless it is plumbing, which XLA shares between unrelated users. A fusion
 * that has none speaks through its heaviest member. */
static void find_own_donors(const struct hlo_module *module)
{
    for (size_t i = 0; i < module->instructions->len; i++) {
        struct hlo_instruction *instruction = module->instructions->pdata[i];
        struct hlo_instruction *caller = instruction->caller;

        if (!hlo_has_scope(instruction) || instruction->is_plumbing)
            continue;
        instruction->donor = instruction;
        if (caller && !hlo_has_scope(caller) &&
            (!caller->donor || hlo_work(instruction) > hlo_work(caller->donor)))
            caller->donor = instruction;
    }
}

static bool is_loop_copy(const struct hlo_instruction *instruction)
{
    return instruction->caller && hlo_is_named_for(instruction->caller, "while") &&
           hlo_is_named_for(instruction, "copy");
}

static bool is_fusion(const struct hlo_instruction *instruction)
{
    return instruction->callees &&
           (strstr(instruction->name, "fusion") || g_str_has_prefix(instruction->name, "wrapped_"));
}

/* The operand of a fusion that its member "param_N" stands for; or NULL. */
static struct hlo_instruction *argument_of(const struct hlo_instruction *member)
{
    const struct hlo_instruction *fusion = member->caller;

    if (!fusion || !is_fusion(fusion) || !g_str_has_prefix(member->name, "param_"))
        return NULL;

    uint64_t number = g_ascii_strtoull(member->name + strlen("param_"), NULL, 10);
    return number < fusion->operand_count &&
                   strcmp(fusion->operands[number]->shape.text, member->shape.text) == 0
               ? fusion->operands[number]
               : NULL;
}

static void pass_on(const struct hlo_instruction *user, struct hlo_instruction *used,
                    GPtrArray *queue)
{
    if (used && !used->donor && !is_loop_copy(used)) {
        used->donor = user->donor;
        g_ptr_array_add(queue, used);
    }
}

/* What a fusion reads is used by one of its members, which is nearer than the fusion's root. */
static void take_from_users(const struct hlo_module *module, bool with_fusions)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new();

    for (size_t i = 0; i < module->instructions->len; i++)
        if (((struct hlo_instruction *)module->instructions->pdata[i])->donor)
            g_ptr_array_add(queue, module->instructions->pdata[i]);

    for (size_t next = 0; next < queue->len; next++) {
        const struct hlo_instruction *user = queue->pdata[next];

        for (size_t i = 0; i < user->operand_count && (with_fusions || !is_fusion(user)); i++)
            pass_on(user, user->operands[i], queue);
        pass_on(user, argument_of(user), queue);
    }
}

/* XLA mostly lists an instruction after its operands. A few more rounds serve the others. */
static bool take_from_operands(const struct hlo_module *module)
{
    bool changed = false;

    for (size_t i = 0; i < module->instructions->len; i++) {
        struct hlo_instruction *user = module->instructions->pdata[i];

        for (size_t k = 0; !user->donor && !is_loop_copy(user) && k < user->operand_count; k++) {
            const struct hlo_instruction *operand = user->operands[k];

            /* What a parameter has, it took from some other user. */
            if (operand->donor && (operand->operand_count > 0 || !operand->is_plumbing)) {
                user->donor = operand->donor;
                changed = true;
            }
        }
    }
    return changed;
}

static void take_from_callers(const struct hlo_module *module)
{
    for (size_t i = 0; i < module->instructions->len; i++) {
        struct hlo_instruction *instruction = module->instructions->pdata[i];
        const struct hlo_instruction *outer = instruction->caller;

        for (int depth = 0; !instruction->donor && outer && depth < MAX_NESTING; depth++) {
            instruction->donor = outer->donor;
            outer = outer->caller;
        }
    }
}

void hlo_inherit(const struct hlo_module *module)
{
    find_own_donors(module);
    take_from_users(module, false);
    take_from_users(module, true);
    for (int round = 0; round < 8 && take_from_operands(module);)
        round++;
    take_from_callers(module);
}

struct hlo_origin hlo_inherited_origin(const struct hlo_instruction *instruction)
{
    struct hlo_origin origin = instruction->origin;

    if (!hlo_has_scope(instruction) && instruction->donor)
        origin.op_name = instruction->donor->origin.op_name;
    if (!origin.frame && instruction->donor)
        origin.frame = instruction->donor->origin.frame;
    return origin;
}
