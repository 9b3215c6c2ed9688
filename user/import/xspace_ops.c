#include "import/xspace_ops.h"

#include <string.h>

#define HOST_MEMORY "S(5)" /* in a layout */

static bool has_opcode(const char *name, const char *opcode)
{
    return g_str_has_prefix(name, opcode) && strchr(".", name[strlen(opcode)]);
}

static bool is_control_flow(const char *name)
{
    return has_opcode(name, "while") || has_opcode(name, "conditional") || has_opcode(name, "call");
}

/* "OP_NAME:TYPE", where either may be empty. */
static const char *read_op_name(struct trace *trace, const char *tf_op)
{
    const char *colon = strrchr(tf_op, ':');

    return strchr(tf_op, '/')
               ? trace_sized_text(trace, tf_op, colon ? (size_t)(colon - tf_op) : strlen(tf_op))
               : "";
}

struct trace_op *xspace_op_of_event(struct xspace *space, const struct xevent *event)
{
    const struct xstats *stats = &event->stats;
    const char *module = xstats_text(stats, STAT_hlo_module);
    const char *nested = xstats_text(stats, STAT_hlo_op);
    const char *name = g_strrstr(nested, "::") ? g_strrstr(nested, "::") + 2 : nested;
    struct trace_op *op =
        *module
            ? trace_op(space->trace, space->process, trace_text(space->trace, module),
                       trace_text(space->trace, name),
                       xstats_number(stats, STAT_program_id) + xstats_has(stats, STAT_program_id))
            : NULL;

    if (!op || *op->op_name)
        return op;
    op->op_name = strchr(xstats_text(stats, STAT_name), '/')
                      ? trace_text(space->trace, xstats_text(stats, STAT_name))
                      : read_op_name(space->trace, xstats_text(stats, STAT_tf_op));
    op->is_control_flow = is_control_flow(name);
    return op;
}

/* Copies a shape without its layouts and comments, up to the first of `stops` that is in no
 * bracket. Returns where that is. */
static const char *copy_shape(GString *shape, const char *text, const char *stops)
{
    size_t depth = 0;
    size_t layouts = 0;

    for (; *text && (depth || layouts || !strchr(stops, *text)); text++) {
        if (g_str_has_prefix(text, "/*") && strstr(text, "*/")) {
            text = strstr(text, "*/") + 1;
        } else if (*text == '{' || layouts) {
            layouts += (*text == '{') - (size_t)(*text == '}');
        } else {
            depth += *text == '(' || *text == '[';
            depth -= depth && (*text == ')' || *text == ']');
            g_string_append_c(shape, *text);
        }
    }
    return text;
}

/* "%NAME = SHAPE OPCODE(SHAPE %OPERAND, ...), ..." */
static void read_shapes(struct trace *trace, struct trace_op *op, const char *text)
{
    g_autoptr(GString) shapes = g_string_new(NULL);
    const char *at = strstr(text, " = ");

    if (!at)
        return;
    at = strchr(copy_shape(shapes, at + strlen(" = "), " "), '(');
    op->shape = trace_text(trace, shapes->str);
    for (g_string_truncate(shapes, 0); at && *at && *at != ')' && at[1] != ')';) {
        at += 1 + strspn(at + 1, " ");
        at = copy_shape(g_string_append(shapes, shapes->len ? ";" : ""), at, " )");
        at += strcspn(at, ",)");
    }
    op->operands = trace_text(trace, shapes->str);
}

static enum gpu_purpose find_purpose(const char *category, const char *text)
{
    static const char *const collectives[] = {"all-", "reduce-scatter", "collective-",
                                              "ragged-all-to-all"};

    for (size_t i = 0; i < G_N_ELEMENTS(collectives); i++)
        if (g_str_has_prefix(category, collectives[i]))
            return FOR_COLLECTIVE;
    return g_str_has_prefix(category, "host ") || strstr(category, "infeed") ||
                   strstr(category, "outfeed") ||
                   (g_str_has_prefix(category, "copy-") && strstr(text, HOST_MEMORY))
               ? FOR_TRANSFER
               : FOR_COMPUTING;
}

struct trace_op *xspace_op_of_type(struct xspace *space, struct xplane *plane,
                                   const struct xtype *type, const char *module)
{
    struct trace *trace = space->trace;
    const char *text = type->name + (*type->name == '%');
    struct xstats stats;

    xtype_read_stats(plane, type, &stats);

    struct trace_op *op =
        trace_op(trace, space->process, module, trace_sized_text(trace, text, strcspn(text, " ")),
                 xstats_number(&stats, STAT_program_id) + 1);
    if (!op || op->is_described)
        return op;

    const char *category = xstats_text(&stats, STAT_hlo_category);
    op->is_described = true;
    op->op_name = read_op_name(trace, xstats_text(&stats, STAT_tf_op));
    op->sources = trace_text(trace, *xstats_text(&stats, STAT_source_stack)
                                        ? xstats_text(&stats, STAT_source_stack)
                                        : xstats_text(&stats, STAT_source));
    op->purpose = find_purpose(category, text);
    op->is_control_flow = is_control_flow(category);
    op->flops = op->is_control_flow ? 0 : xstats_number(&stats, STAT_flops);
    op->bytes = op->is_control_flow ? 0 : xstats_number(&stats, STAT_bytes_accessed);
    read_shapes(trace, op, text);
    space->process->has_lines |= *op->sources != '\0';
    space->process->has_shapes |= *op->shape != '\0';
    return op;
}
