"""Trains a model under torch.profiler."""

import torch

from pytorch.models import make_step


def job(folder, kind, steps):
    _, step = make_step(kind)
    step(), step()
    yield "ready"
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=int(steps), repeat=1),
        on_trace_ready=torch.profiler.tensorboard_trace_handler(folder),
        with_stack=True,
        record_shapes=True,
    ) as profiler:
        for _ in range(int(steps) + 1):
            step()
            profiler.step()
    yield {event.key: [event.count, event.self_cpu_time_total] for event in profiler.key_averages()}
