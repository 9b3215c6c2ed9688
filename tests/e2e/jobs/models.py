"""Models whose layers come from a library, and programs whose ops XLA fuses or makes itself."""

import functools
import queue
import threading
import time

import jax
import jax.numpy as jnp
from inside import for_cpu_seconds


def nnx_layers():
    from flax import nnx

    class Model(nnx.Module):
        def __init__(self, rngs):
            self.wide = nnx.Linear(1024, 2048, rngs=rngs)
            self.narrow = nnx.Linear(2048, 64, rngs=rngs)

        def __call__(self, x):
            x = self.wide(x)  # @nnx_wide
            return self.narrow(nnx.relu(x))  # @nnx_narrow

    @nnx.jit
    def forward(model, x):
        return model(x)

    return for_cpu_seconds(functools.partial(forward, Model(nnx.Rngs(0)), jnp.ones((512, 1024))), 2)


def equinox_layers():
    import equinox as eqx

    class Model(eqx.Module):
        wide: eqx.nn.Linear
        narrow: eqx.nn.Linear

        def __call__(self, x):
            x = self.wide(x)  # @equinox_wide
            return self.narrow(jax.nn.relu(x))  # @equinox_narrow

    @eqx.filter_jit
    def forward(model, x):
        return jax.vmap(model)(x)

    key = jax.random.key(0)
    model = Model(eqx.nn.Linear(1024, 2048, key=key), eqx.nn.Linear(2048, 64, key=key))
    return for_cpu_seconds(functools.partial(forward, model, jnp.ones((512, 1024))), 2)


def fused_chain(*repeats):
    @jax.jit
    def stages(x):
        for name, count in zip(("first", "second", "third"), repeats, strict=True):
            with jax.named_scope(name):
                for _ in range(int(count)):
                    x = jnp.sin(x) + 0.5
        return x

    return for_cpu_seconds(functools.partial(stages, jnp.ones((1024, 512))), 1)


def loop_copy():
    """XLA copies the whole table on each turn."""

    def turn(i, table):
        return table.at[i].set(table[i + 1] + 1).at[i + 2].set(table[i] * 2)

    @jax.jit
    def refresh(table):
        with jax.named_scope("refresh"):
            return jax.lax.fori_loop(0, 20, turn, table)  # @loop

    return for_cpu_seconds(functools.partial(refresh, jnp.ones((2048, 1024))), 1.5)


def control_flow():
    """Random numbers in a checkpointed branch in a loop, and a scope that the user named body."""

    @jax.checkpoint
    def noisy(x, key):
        with jax.named_scope("body"):
            return jnp.sin(x) + jax.random.normal(key, x.shape)

    def turn(x, key):
        with jax.named_scope("turn"):
            return jax.lax.cond(x[0] < 1e9, noisy, lambda x, _: x, x, key), None

    def total(x, keys):
        return jax.lax.scan(turn, x, keys)[0].sum()

    keys = jax.random.split(jax.random.key(0), 4)
    step = jax.jit(jax.value_and_grad(total))
    return for_cpu_seconds(functools.partial(step, jnp.ones(100_000), keys), 1)


def scanned_layers():
    def loss(weights, x):
        return jax.lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, weights)[0].sum()

    @jax.jit
    def step(weights, x):
        return jax.grad(loss)(weights, x)

    return for_cpu_seconds(
        functools.partial(step, jnp.ones((4, 256, 256)), jnp.ones((256, 256))), 1
    )


def product(costs):
    """Writes what XLA says of its one op to a file."""
    a, b = jnp.ones((512, 128)), jnp.ones((128, 256))
    compiled = jax.jit(jnp.matmul).lower(a, b).compile()
    analysis = compiled.cost_analysis()
    with open(costs, "w") as file:
        print(int(analysis["bytes accessed"]), file=file)
    return for_cpu_seconds(lambda: compiled(a, b), 0.3)


def sleepers():
    """Three threads sleep all the time and hold nothing up. The steps wait in a library."""
    step, batches = jax.jit(jnp.sin), queue.Queue()

    def next_batch():
        threading.Timer(0.01, batches.put, (1.0,)).start()
        return batches.get()  # @next_batch

    for _ in range(3):
        threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()
    step(1.0)
    yield "ready"
    for _ in range(30):
        step(next_batch()).block_until_ready()
    yield "done"


def static_argument():
    @functools.partial(jax.jit, static_argnames="rate")
    def decay(x, rate):
        return x * rate

    x = jnp.ones(64)
    yield "ready"
    for n in range(12):
        decay(x, rate=0.5 + n).block_until_ready()
    yield "done"
