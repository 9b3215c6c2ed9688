"""The tests that `make test` runs on live jobs. `make test-live` runs the others too.

Each source of data has one or a few, and so does each promise that a job is safe. An entry is a
file without its `test_` and `.py`, and maybe the start of a test's name without its `test_`.
"""

CORE = {
    "launches and annotations": ["counts", "annotations keywords", "launches errors"],
    "launch counters": ["exact_counts a_job_that_ends", "exact_counts a_job_from"],
    "samples, ops and scopes": ["scope_tree", "attribution python_native", "flamegraph"],
    "waits": ["questions each_wait", "questions a_slow_loader"],
    "the scheduler": ["scheduler wakers"],
    "compiles": ["questions each_recompile", "torch_causes each_compilation"],
    "collectives": ["ranks the_late_rank"],
    "JAX's arrays": ["memory arrays_equal", "memory a_leak_is_named"],
    "PyTorch's tensors": ["torch_memory each_tensor", "torch_memory the_allocators"],
    "HLO": ["hlo memory_that_changes", "helper hlo_gives"],
    "stacks read from outside": ["stacks every_thread"],
    "--probe": ["probe each_call"],
    "PyTorch": ["torch models_of_one_class", "torch_commands ranges_are_counted"],
    "CUPTI": ["gpu_trace copies_memsets", "gpu_programs a_small", "gpu_steps a_collective"],
    "PyTorch on a GPU": ["gpu_torch a_pageable"],
    "NVML": ["gpu_health each_failing"],
    "NCCL": ["nccl pytorch_without"],
    "imported traces": ["import_live jax_profilers", "import_live the_rigs"],
    "a plugin's profiler": ["plugin_profiler the_jobs_profiler_starts"],
    "containers": ["containers each_runtime", "containers a_process_that_enters"],
    "the agent": ["agent prometheus", "agent a_user_gets", "flight_recorder the_last_seconds"],
    "the page": ["page it_has_the_reports", "page source_is_read"],
    "released captures": ["export a_capture_of", "export a_released", "damage"],
    "the job is not harmed": ["safety a_full_ring", "safety a_job_that_is_killed_leaves"],
    "forks are not slowed": ["forks a_job_that_forks_often"],
    "the helper does no harm": ["injection the_borrowed_thread"],
    "nothing leaks": ["secrets", "privileges", "agent_access it_agrees"],
}


def entries():
    """Each as the start of a test's id."""
    for entry in (entry for listed in CORE.values() for entry in listed):
        file, _, name = entry.partition(" ")
        yield f"tests/e2e/test_{file}.py", f"test_{name}"
