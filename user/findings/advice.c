#include "findings/advice.h"

#include <string.h>

#include "model/timeline.h"

/* The first row that fits is used. One with no cause fits any. */
static const struct {
    enum frontend frontend;
    const char *finding;
    const char *cause;
    const char *text;
} rows[] = {
    {FRONTEND_JAX, "checkpointing", NULL,
     "Save less often, or in the background with Orbax's AsyncCheckpointer. If it is in the "
     "background already, each save waits for the last one."},
    {FRONTEND_JAX, "slow_compile", "HloConstantFolding",
     "XLA is computing with an array that the function closes over. Pass that array as an "
     "argument."},
    {FRONTEND_JAX, "slow_compile", NULL,
     "Make the program smaller, with lax.scan in place of a Python loop over layers or steps. "
     "jax_compilation_cache_dir spares later runs the wait."},
    {FRONTEND_JAX, "recompiling", CAUSE_SHAPE,
     "Pad to a few fixed shapes. --by compile shows each change."},
    {FRONTEND_JAX, "recompiling", CAUSE_TYPE,
     "Give that argument one dtype, with jnp.asarray(x, dtype). --by compile shows each change."},
    {FRONTEND_JAX, "recompiling", CAUSE_STRUCTURE,
     "Keep the structure of its arguments the same from call to call. --by compile shows each "
     "change."},
    {FRONTEND_JAX, "recompiling", CAUSE_STATIC,
     "Pass that value as an ordinary argument. If it has to be static, give it few values, and a "
     "type with __eq__ and __hash__."},
    {FRONTEND_JAX, "recompiling", CAUSE_SHARDING,
     "Give that argument one sharding, with jax.device_put or in_shardings."},
    {FRONTEND_JAX, "recompiling", CAUSE_FUNCTION,
     "Define the function once, outside the loop, and pass it what changes as arguments."},
    {FRONTEND_JAX, "recompiling", NULL,
     "Pass a value that changes as an ordinary argument and not a static one, and make each jitted "
     "function once, outside the loop. JAX_EXPLAIN_CACHE_MISSES=1 says which it is."},

    {FRONTEND_JAX, "python_bound", "nnx",
     "nnx.jit walks the model's graph on each call. Use nnx.cached_partial, or nnx.split once and "
     "jax.jit on the state."},
    {FRONTEND_JAX, "python_bound", NULL,
     "Move that work into the jitted function, or prepare inputs in another process. --by tree "
     "shows the functions."},

    {FRONTEND_JAX, "gpu_sync", NULL,
     "Read a step's results one step later, or only every few steps, so that the next step is "
     "queued while this one runs."},
    {FRONTEND_JAX, "pageable_copy", NULL,
     "Keep that data on the GPU, or call jax.device_put a step ahead, from another thread."},

    {FRONTEND_TORCH, "gpu_sync", NULL,
     "item(), cpu(), printing a tensor and testing one all wait for the GPU. Keep the value there, "
     "and read it only every few steps."},
    {FRONTEND_TORCH, "pageable_copy", NULL,
     "Keep that tensor on the GPU if it does not change. Otherwise pin it, with pin_memory=True in "
     "a DataLoader, and copy it a step ahead on another stream, with non_blocking=True."},
    {FRONTEND_TORCH, "checkpointing", NULL,
     "Save less often, or in the background with torch.distributed.checkpoint.async_save."},
    {FRONTEND_TORCH, "slow_compile", NULL,
     "Compile the block that repeats, and not the whole model. Keep TORCHINDUCTOR_CACHE_DIR from "
     "run to run, to spare later ones the wait."},
    {FRONTEND_TORCH, "recompiling", NULL,
     "Mark a size that varies with torch._dynamo.mark_dynamic, or pass a number that varies as a "
     "tensor. Keep anything else that varies out of the function. TORCH_LOGS=recompiles lists each "
     "guard that fails."},
    {FRONTEND_TORCH, "starved", NULL,
     "The DataLoader fetches in the loop's own thread. Give it num_workers, so that it fetches "
     "ahead."},
    {FRONTEND_TORCH, "python_bound", NULL,
     "If the time is in the model, use torch.compile or larger batches. If it goes on preparing "
     "inputs, move that into a DataLoader's workers. --by tree shows which."},
};

const char *advice_for(enum frontend frontend, const char *finding, const char *cause)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (rows[i].frontend == frontend && strcmp(rows[i].finding, finding) == 0 &&
            (!rows[i].cause || g_strcmp0(rows[i].cause, cause) == 0))
            return rows[i].text;
    return "--by source and --by wait show each line.";
}
