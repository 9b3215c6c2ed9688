"""One rank of a JAX job on the rig, whose processes meet in the stand-in for NCCL."""

import time

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def train(port, rank, ranks, trouble):
    """Its second part takes 30 steps. In its third, rank 2 has that trouble."""
    address, is_odd = f"127.0.0.1:{port}", int(rank) == 2
    jax.distributed.initialize(address, int(ranks), int(rank), coordinator_bind_address=address)
    mesh = Mesh(np.array(jax.devices()), ("data",))
    batch = jax.make_array_from_process_local_data(
        NamedSharding(mesh, PartitionSpec("data")), np.ones((1, 1000), "float32")
    )
    whole = NamedSharding(mesh, PartitionSpec())
    reduce = jax.jit(lambda x: x.sum(0), out_shardings=whole)
    gather = jax.jit(lambda x: x, out_shardings=whole)
    reduce(batch).block_until_ready()
    gather(batch).block_until_ready()
    yield None
    for n in range(30):
        with jax.profiler.StepTraceAnnotation("train", step_num=n):
            time.sleep(0.04 if is_odd and trouble == "late" else 0)  # @prepare
            reduce(batch).block_until_ready()  # @step
    yield None
    while is_odd and trouble == "missing":
        time.sleep(1)  # @absent
    if is_odd and trouble == "name":
        gather(batch).block_until_ready()  # @odd
    reduce(batch).block_until_ready()  # @usual
    yield None
