#include "model/frame_marks.h"

#include <stdbool.h>
#include <string.h>

#include <glib.h>

#define JAX "/jax/_src/"

/* A frame matches if its file has `file` in it, and its name begins with `name`. A `$` stands for
 * the name's end. */
static const struct row {
    uint32_t mark;
    const char *file;
    const char *name;
} python_rows[] = {
    {MARK_CACHE_MISS, JAX "pjit.py", "_cpp_pjit.<locals>.cache_miss"},
    {MARK_EFFECTS, JAX "interpreters/pxla.py", "ExecuteReplicated._add_tokens_to_inputs"},
    {MARK_EFFECTS, JAX "interpreters/pxla.py", "ExecuteReplicated._handle_token_bufs"},
    {MARK_EFFECTS, JAX "dispatch.py", "RuntimeTokenSet."},
    {MARK_TRANSFORMED, JAX "interpreters/ad.py", ""},
    {MARK_TRANSFORMED, JAX "interpreters/batching.py", ""},
    {MARK_TRACING, JAX "pjit.py", "_create_pjit_jaxpr"},
    {MARK_TRACING, JAX "interpreters/partial_eval.py", "trace_to_jaxpr$"},
    {MARK_TRACING, JAX "interpreters/partial_eval.py", "trace_to_jaxpr_nocache"},
    {MARK_TRACING, JAX "interpreters/partial_eval.py", "trace_to_jaxpr_dynamic"},
    {MARK_LOWERING, JAX "pjit.py", "_pjit_lower"},
    {MARK_LOWERING, JAX "interpreters/pxla.py", "lower_sharding_computation"},
    {MARK_LOWERING, JAX "interpreters/pxla.py", "lower_parallel_callable"},
    {MARK_LOWERING, JAX "interpreters/pxla.py", "UnloadedMeshExecutable."},
    {MARK_COMPILER, JAX "compiler.py", "compile_or_get_cached"},
    {MARK_COMPILER, "/torch/_dynamo/convert_frame.py", "_compile$"},
    {MARK_IMPORT, "<frozen importlib._bootstrap>", "_find_and_load"},
    {MARK_CALLBACK, JAX "callback.py", "pure_callback_lowering.<locals>."},
    {MARK_CALLBACK, JAX "callback.py", "emit_python_callback.<locals>."},
    {MARK_CALLBACK, JAX "interpreters/mlir.py", "emit_python_callback.<locals>."},
    {MARK_PLUMBING, "/selectors.py", ""},
    {MARK_PLUMBING, "/threading.py", ""},
    {MARK_PLUMBING, "/queue.py", ""},
    {MARK_PLUMBING, "/socket.py", "SocketIO."},
    {MARK_PLUMBING, "/multiprocessing/connection.py", ""},
    {MARK_PLUMBING, "/multiprocessing/queues.py", ""},
    {MARK_PLUMBING, "/multiprocessing/synchronize.py", ""},
    {MARK_SERVING, "/asyncio/base_events.py", "BaseEventLoop._run_once"},
    {MARK_SERVING, "/asyncio/runners.py", ""}, /* above an event loop that is native code */
    {MARK_SERVING, "/socket.py", "socket.accept"},
    {MARK_SERVING, "/socketserver.py", "BaseServer."},
    {MARK_SERVING, "/http/server.py", "BaseHTTPRequestHandler.handle_one_request"},
    {MARK_SERVING, "/concurrent/futures/thread.py", "_worker"},
    {MARK_SERVING, "/concurrent/futures/process.py", "_process_worker"},
    {MARK_SERVING, "/multiprocessing/pool.py", "worker"},
    {MARK_SERVING, "/anyio/_backends/_asyncio.py", "WorkerThread.run"},
    {MARK_SERVING, "/gunicorn/workers/", ""},
    {MARK_SERVING, "/torch/utils/data/_utils/worker.py", "_worker_loop"},
    {MARK_PRIMITIVE, JAX "dispatch.py", "apply_primitive"},
    {MARK_TO_HOST, JAX "array.py", "ArrayImpl._value"},
    {MARK_TO_HOST, JAX "array.py", "ArrayImpl.__array__"},
    {MARK_TO_HOST, JAX "array.py", "ArrayImpl.copy_to_host_async"},
    {MARK_TO_HOST, "/orbax/", "transfer_arrays_to_host"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "CheckpointManager.save"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "CheckpointManager.wait_until_finished"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "Checkpointer.save"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "AsyncCheckpointer.save"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "AsyncCheckpointer.wait_until_finished"},
    {MARK_CHECKPOINT, "/orbax/checkpoint/", "save"},
    {MARK_MODEL_WALK, "/flax/nnx/", "JitWrapped.__call__"},
    {MARK_MODEL_WALK, "/flax/nnx/", "SimpleJitWrapped.__call__"},
    {MARK_MODEL_WALK, "/flax/nnx/", "jit.<locals>.jit_wrapper"},
    {MARK_CHECKPOINT, "/flax/training/checkpoints.py", "save_checkpoint"},
    {MARK_CHECKPOINT, "/flax/serialization.py", "to_bytes"},
    {MARK_CHECKPOINT, "/equinox/_serialisation.py", "tree_serialise_leaves"},
    {MARK_CHECKPOINT | MARK_TORCH, "/torch/serialization.py", "save"},
    {MARK_CHECKPOINT | MARK_TORCH, "/torch/distributed/checkpoint/state_dict_saver.py", ""},
    {MARK_CHECKPOINT | MARK_TORCH, "/safetensors/torch.py", "save"},
    {MARK_FETCHING, "/torch/utils/data/_utils/fetch.py", ""},
    {MARK_FETCHING, "", "enumerate(DataLoader)#_SingleProcess"}, /* in a trace with no calls */
};

static const struct row native_rows[] = {
    {MARK_EXECUTOR, "", "xla::cpu::ThunkExecutor::"},
    {MARK_COLLECTIVE, "", "xla::cpu::GlooCommunicator::"},
    {MARK_COLLECTIVE, "", "xla::cpu::GlooCollectivesCommunicator::"},
    {MARK_COLLECTIVE | MARK_TORCH, "", "c10d::ProcessGroupGloo::AsyncWork::execute"},
    {MARK_COLLECTIVE | MARK_TORCH, "", "c10d::Reducer::finalize_backward"},
    {MARK_COLLECTIVE | MARK_TORCH, "", "c10d::Work::wait"},
    {MARK_SYNC, "libcuda.so", "cuStreamSynchronize"},
    {MARK_SYNC, "libcuda.so", "cuCtxSynchronize"},
    {MARK_SYNC, "libcuda.so", "cuEventSynchronize"},
    {MARK_SYNC, "libcuda.so", "cuMemcpyDtoH"},
    {MARK_SYNC, "", "cudaStreamSynchronize"},
    {MARK_SYNC, "", "cudaDeviceSynchronize"},
    {MARK_SYNC, "", "cudaEventSynchronize"},
    {MARK_SYNC, "", "hipStreamSynchronize"},
    {MARK_SYNC, "", "hipDeviceSynchronize"},
    {MARK_SYNC, "", "hipEventSynchronize"},
    {MARK_PASSES, "", "xla::HloPassPipeline::"},
    {MARK_CODE_GENERATION, "", "llvm::"},
    {MARK_CODE_GENERATION, "", "xla::cpu::IrCompiler::"},
    {MARK_CODE_GENERATION, "", "xla::cpu::CpuCompiler::CompileCpuExecutable"},
    {MARK_CODE_GENERATION, "", "xla::gpu::GpuCompiler::RunBackend"},
    {MARK_WRITING, "kernel", "vfs_"},
    {MARK_WRITING, "kernel", "do_fsync"},
};

static bool matches(const char *name, const char *pattern)
{
    size_t length = strcspn(pattern, "$");

    return strncmp(name, pattern, length) == 0 && (!pattern[length] || !name[length]);
}

uint32_t frame_marks(enum frame_kind kind, const char *name, const char *file)
{
    bool is_python = kind == FRAME_PYTHON || kind == FRAME_PYTHON_LIBRARY;
    const struct row *rows = is_python ? python_rows : native_rows;
    size_t count = is_python ? G_N_ELEMENTS(python_rows) : G_N_ELEMENTS(native_rows);
    uint32_t marks = 0;

    for (size_t i = 0; kind < FRAME_GPU && i < count; i++)
        if (matches(name, rows[i].name) && strstr(file, rows[i].file))
            marks |= rows[i].mark;
    return marks;
}
