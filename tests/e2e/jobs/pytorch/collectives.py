"""One rank of a PyTorch job, over real Gloo or over the rig's stand-in for NCCL."""

import os
import time

import torch
import torch.distributed as dist


def train(port, rank, ranks, trouble, backend="nccl"):
    """Its second part takes 30 steps. In its third, rank 2 has that trouble."""
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo"}
    is_odd, device = int(rank) == 2, "cpu" if backend == "gloo" else "cuda"
    stdout = os.dup(1)  # on which Gloo greets
    os.dup2(2, 1)
    dist.init_process_group(backend, f"file://{port}", rank=int(rank), world_size=int(ranks))
    x = torch.empty(1000, device=device)
    gathered = torch.empty(1000 * int(ranks), device=device)

    def finish():
        if device == "cuda":
            torch.cuda.synchronize()

    dist.all_reduce(x)
    dist.all_gather_into_tensor(gathered, x)
    finish()
    os.dup2(stdout, 1)
    yield None
    for _ in range(30):
        with torch.profiler.record_function("train"):
            time.sleep(0.04 if is_odd and trouble == "late" else 0)  # @prepare
            dist.all_reduce(x)  # @step
            finish()
    yield None
    while is_odd and trouble == "missing":
        time.sleep(1)  # @absent
    if is_odd and trouble == "name":
        dist.all_gather_into_tensor(gathered, x)  # @odd
    dist.all_reduce(x[:500] if is_odd and trouble == "size" else x)  # @usual
    finish()
    yield None
