#include "frameworks/xla/stacks/frame_meanings.h"

#include <fnmatch.h>
#include <string.h>

#include "frameworks/table.h"

/* Globs on mangled names. The first that matches wins. */
static const struct {
    const char *pattern;
    enum frame_meaning meaning;
} rows[] = {
    {"_ZN3xla3cpu13ThunkExecutor13TracedExecuteE*", MEANS_OP_CALL},
    {"_Z*3xla3cpu13ThunkExecutor*", MEANS_EXECUTOR},

    {"_ZN5Eigen15ThreadPoolTemplI*10WorkerLoopEi", MEANS_POOL_LOOP},
    {"_ZNSt3__110__function6__funcIZN5Eigen15ThreadPoolTemplI*clEv", MEANS_POOL_LOOP}, /* inlined */
    {"_ZN5Eigen15ThreadPoolTemplI*11WaitForWork*", MEANS_POOL_IDLE},
    {"_ZN5Eigen15ThreadPoolTemplI*12MaybeGetTask*", MEANS_POOL_IDLE},
    {"_ZN5Eigen15ThreadPoolTemplI*Steal*", MEANS_POOL_IDLE},
    {"_ZN5Eigen8RunQueueI*Pop*", MEANS_POOL_IDLE},
    {"_ZN3tsl18UnboundedWorkQueue16PooledThreadFunc*", MEANS_RUNNER_LOOP},

    {"PjitFunction_tp_vectorcall", MEANS_LAUNCH},
    {"_ZN3xla4ifrt20PjRtLoadedExecutable7ExecuteE*", MEANS_LAUNCH},
    {"_Z*26CpuPjRtRawLoadedExecutable7ExecuteE*", MEANS_LAUNCH},
    {"_Z*CpuExecutable13ExecuteHelperE*", MEANS_LAUNCH},
    {"_ZN3xla3gpu13GpuExecutable*Execute*", MEANS_LAUNCH},

    {"_ZN3???8PyClient*Compile*IfrtProgram*", MEANS_COMPILER},
    {"_Z*3xla3cpu11CpuCompiler*", MEANS_COMPILER},
    {"_Z*3xla3gpu*Compiler*", MEANS_COMPILER},
    {"_Z*3xla4ifrt12PjRtCompiler*", MEANS_COMPILER},
    {"_ZN3xla3cpu10IrCompiler*", MEANS_COMPILER},
    {"_ZN3xla15HloPassPipeline*", MEANS_COMPILER},
    {"_ZN4llvm3orc*", MEANS_COMPILER},
    {"_ZN4mlir6detail17OpToOpPassAdaptor*", MEANS_COMPILER},

    {"blas_thread_server", MEANS_BLAS_LOOP},
    {"_ZN3xla3cpu16SlinkyThreadPool4Impl11WorkOnTasksE*", MEANS_ANY_WORK},
    {"_Z*N6slinky*eval*", MEANS_EVALUATOR},
};

enum frame_meaning frame_meaning(struct function *function)
{
    if (!function || !function->symbol)
        return MEANS_NOTHING;

    uint8_t *known = &function->meanings[FRAMEWORK_xla]; /* plus 1 */
    for (size_t i = 0; !*known && i < G_N_ELEMENTS(rows); i++)
        if (fnmatch(rows[i].pattern, function->symbol, 0) == 0)
            *known = (uint8_t)(rows[i].meaning + 1);
    *known = *known ? *known : MEANS_NOTHING + 1;
    return *known - 1;
}

const char *frame_thread_name(enum frame_meaning meaning)
{
    switch (meaning) {
    case MEANS_POOL_LOOP:
        return "XLA pool";
    case MEANS_RUNNER_LOOP:
        return "XLA launcher";
    case MEANS_BLAS_LOOP:
        return "OpenBLAS pool";
    default:
        return NULL;
    }
}

bool image_is_blas(const struct image *image)
{
    return strstr(image_name(image), "openblas");
}
