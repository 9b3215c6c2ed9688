/* Stacks of XLA's real function names, with made-up registers and frames. */
#include "support.h"

#include "frameworks/xla/ops/op_names.h"
#include "frameworks/xla/stacks/attribution.h"
#include "frameworks/xla/stacks/statements.h"

#define STACK UINT64_C(0x7ffc00000000)
#define FRAME_WORDS 16
#define MAX_FRAMES 4
#define CALL_RETURNS_TO 0x5000
#define THUNK UINT64_C(0x560000001000)
#define THUNK_OP 7

#define WORK "_ZN5Eigen8internal11gebp_kernelEv"
#define OP_CALL "_ZN3xla3cpu13ThunkExecutor13TracedExecuteERNS0_5ThunkE"
#define EXECUTOR "_ZN3xla3cpu13ThunkExecutor17ExecuteSequentialEv"
#define POOL_LOOP "_ZN5Eigen15ThreadPoolTemplIN3tsl6thread16EigenEnvironmentEE10WorkerLoopEi"
#define POOL_WAIT "_ZN5Eigen15ThreadPoolTemplIN3tsl6thread16EigenEnvironmentEE11WaitForWorkEv"
#define DISPATCH "PjitFunction_tp_vectorcall"
#define PASSES "_ZN3xla15HloPassPipeline3RunEv"

static struct jaxlib_symbols symbols;
static struct jaxlib jaxlib;
static struct job job;
static struct xla_process process;
static struct image *library;

static struct function functions[MAX_FRAMES];
static struct native_stack stack;
static struct stack_event event;
static uint64_t words[MAX_FRAMES][FRAME_WORDS];

/* The linker sends op_names_find() here. Reading a thunk takes a live jaxlib, which the end-to-end
 * tests have. */
uint32_t name_op(struct xla_process *owner, uint64_t thunk) __asm__("__wrap_op_names_find");
uint32_t name_op(struct xla_process *owner, uint64_t thunk)
{
    return thunk == THUNK ? THUNK_OP : 0;
}

static int set_up(void **state)
{
    static struct xla_facts facts = {&jaxlib};
    struct op_call call = {CALL_RETURNS_TO, .thunk_register = saved_register_numbers[0]};

    jaxlib.op_calls = g_array_append_val(g_array_new(false, false, sizeof(call)), call);
    library = image_without_tables(false);
    process = (struct xla_process){.job = &job,
                                   .facts = &facts,
                                   .xla.symbols = &symbols,
                                   .bare_code = bare_code_new(),
                                   .op_names = op_names_new(),
                                   .statements = statements_new(),
                                   .attribution = attribution_new()};
    event = (struct stack_event){0};
    memset(words, 0, sizeof(words));
    return 0;
}

static int tear_down(void **state)
{
    attribution_free(process.attribution);
    statements_free(process.statements);
    bare_code_free(process.bare_code);
    op_names_free(process.op_names);
    image_free(library);
    g_array_unref(jaxlib.op_calls);
    return 0;
}

/* The innermost first. */
#define CALLS(...) set_calls((char *[]){__VA_ARGS__, NULL})

static void set_calls(char **names)
{
    stack = (struct native_stack){.complete = true};
    for (size_t i = 0; names[i]; i++) {
        functions[i] = (struct function){library, .symbol = names[i]};
        stack.frames[stack.depth++] =
            (struct native_frame){&functions[i],
                                  {[REGISTER_SP] = STACK + i * sizeof(words[0])},
                                  STACK + (i + 1) * sizeof(words[0])};
    }
}

static struct verdict assert_verdict(enum sample_role role, uint32_t op)
{
    struct verdict verdict = attribute(
        &process, &event, &stack, &(struct stack_copy){STACK, (uint8_t *)words, sizeof(words)});

    assert_int_equal(verdict.role, role);
    assert_int_equal(verdict.op, op);
    return verdict;
}

/* Schedules a std::function for an op, and leaves it in the second frame. */
static void schedule(uint64_t callable, uint32_t op, size_t slot)
{
    struct stack_event task = {.task = {callable, 0, 0x401000, 0x402000}};

    job.now++;
    attribution_add_task(&process, &task, (struct verdict){ROLE_OP, op});
    memcpy(&words[1][slot], task.task, 4 * sizeof(uint64_t));
}

static void an_op_is_the_thunk_in_the_executors_register(void **state)
{
    CALLS(WORK, OP_CALL, EXECUTOR, POOL_LOOP);
    stack.frames[2].registers[REGISTER_IP] = CALL_RETURNS_TO;
    stack.frames[2].registers[saved_register_numbers[0]] = THUNK;

    struct verdict verdict = assert_verdict(ROLE_OP, THUNK_OP);
    assert_int_equal(verdict.inner, 1);
    assert_string_equal(verdict.thread_name, "XLA pool");

    stack.frames[2].registers[saved_register_numbers[0]] = THUNK + 8;
    assert_verdict(ROLE_UNATTRIBUTED, 0);
}

static void between_ops_the_last_thunk_does_not_count(void **state)
{
    CALLS("malloc", EXECUTOR);
    stack.frames[1].registers[REGISTER_IP] = CALL_RETURNS_TO + 5;
    stack.frames[1].registers[saved_register_numbers[0]] = THUNK;
    assert_true(assert_verdict(ROLE_RUNTIME, 0).between_ops);
}

static void a_worker_works_for_the_latest_task_in_its_frame(void **state)
{
    CALLS(WORK, POOL_LOOP);
    assert_verdict(ROLE_UNATTRIBUTED, 0);
    schedule(0xa000, 1, 5);
    assert_verdict(ROLE_OP, 1);
    schedule(0xb000, 2, 0);
    assert_verdict(ROLE_OP, 2);
    schedule(0xc000, 3, 10);
    assert_verdict(ROLE_OP, 3);
}

static void after_a_gap_no_task_is_believed(void **state)
{
    CALLS(WORK, POOL_LOOP);
    schedule(0xa000, 1, 0);
    attribution_forget_tasks(process.attribution);
    assert_verdict(ROLE_UNATTRIBUTED, 0);
}

static void an_idle_worker_works_for_no_op(void **state)
{
    CALLS(POOL_WAIT, POOL_LOOP);
    schedule(0xa000, 1, 0);
    assert_verdict(ROLE_POOL, 0);
}

static void a_dispatch_is_the_runtime_unless_it_traces_or_compiles(void **state)
{
    CALLS(WORK, DISPATCH, "PyEval_EvalCode");
    event.python = (struct python_stack){.depth = 1, .frames[0].anchor = stack.frames[2].cfa - 8};
    assert_verdict(ROLE_RUNTIME, 0);
    event.python.frames[0].anchor = STACK + 8;
    assert_verdict(ROLE_PYTHON, 0);
    CALLS(WORK, PASSES, DISPATCH);
    assert_verdict(ROLE_COMPILER, 0);
}

static void a_stack_that_breaks_off_may_have_been_xlas(void **state)
{
    CALLS("memcpy", "start_thread");
    assert_true(assert_verdict(ROLE_OTHER, 0).is_foreign);
    stack.complete = false;
    assert_verdict(ROLE_UNATTRIBUTED, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_op_is_the_thunk_in_the_executors_register, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(between_ops_the_last_thunk_does_not_count, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_worker_works_for_the_latest_task_in_its_frame, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(after_a_gap_no_task_is_believed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_idle_worker_works_for_no_op, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_dispatch_is_the_runtime_unless_it_traces_or_compiles,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stack_that_breaks_off_may_have_been_xlas, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
