#include "frameworks/xla/stacks/statements.h"

#include "frameworks/xla/stacks/frame_meanings.h"

#define MAX_KNOWN 200000
#define MAX_OTHERS 20000

struct statements {
    GHashTable *ops;    /* by a statement's address */
    GHashTable *others; /* values that point to no statement */
};

struct statements *statements_new(void)
{
    struct statements *statements = g_new(struct statements, 1);

    *statements = (struct statements){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};
    return statements;
}

void statements_free(struct statements *statements)
{
    g_hash_table_unref(statements->ops);
    g_hash_table_unref(statements->others);
    g_free(statements);
}

void statements_forget(struct statements *statements)
{
    g_hash_table_remove_all(statements->ops);
    g_hash_table_remove_all(statements->others);
}

/* A register that a frame has left alone still has some caller's value, which may be another op's.
 */
static uint64_t own_value(const struct native_stack *stack, size_t frame, size_t depth,
                          size_t index)
{
    uint8_t number = saved_register_numbers[index];
    uint64_t value = stack->frames[frame].registers[number];

    return frame_meaning(stack->frames[frame].function) == MEANS_EVALUATOR && is_pointer(value) &&
                   value != stack->frames[depth].registers[number] &&
                   value - stack->frames[0].registers[REGISTER_SP] >
                       stack->frames[depth].cfa - stack->frames[0].registers[REGISTER_SP]
               ? value
               : 0;
}

static void learn(struct xla_process *process, uint64_t value, uint32_t op)
{
    struct statements *statements = process->statements;
    void *key = GSIZE_TO_POINTER(value);

    if (GPOINTER_TO_UINT(g_hash_table_lookup(statements->ops, key)) == op ||
        g_hash_table_contains(statements->others, key))
        return;

    bool is_statement = xla_is_a(&process->xla, value, JAXLIB_STATEMENT_VTABLES);
    if (g_hash_table_size(statements->ops) == MAX_KNOWN ||
        g_hash_table_size(statements->others) == MAX_OTHERS)
        g_hash_table_remove_all(is_statement ? statements->ops : statements->others);
    if (!is_statement)
        g_hash_table_add(statements->others, key);
    else if (job_is_unchanged(process->job))
        g_hash_table_insert(statements->ops, key, GUINT_TO_POINTER(op));
}

void statements_learn(struct xla_process *process, const struct native_stack *stack, size_t depth,
                      uint32_t op)
{
    for (size_t frame = 0; frame < depth; frame++)
        for (size_t i = 0; i < PRESERVED_COUNT; i++)
            if (own_value(stack, frame, depth, i))
                learn(process, own_value(stack, frame, depth, i), op);
}

uint32_t statements_find_op(struct xla_process *process, const struct native_stack *stack,
                            size_t depth)
{
    for (size_t frame = 0; frame < depth; frame++) {
        for (size_t i = 0; i < PRESERVED_COUNT; i++) {
            void *op = g_hash_table_lookup(process->statements->ops,
                                           GSIZE_TO_POINTER(own_value(stack, frame, depth, i)));

            if (op)
                return GPOINTER_TO_UINT(op);
        }
    }
    return 0;
}
