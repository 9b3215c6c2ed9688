"""Jobs whose launches are known by construction."""

import contextlib
import itertools
import select
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
from filtered import install_filter
from jax.profiler import StepTraceAnnotation, TraceAnnotation, annotate_function


@jax.jit
def step(x):
    """Costly enough for XLA to run it on another thread."""
    return jnp.tanh(x @ x)


@jax.jit
def bump(x):
    """Cheap enough for XLA to run it on the calling thread."""
    return x + 1


def warm_up(size=200):
    matrix, vector = jnp.eye(size), jnp.zeros(4)
    jax.block_until_ready([step(matrix), bump(vector)])
    return matrix, vector


def train(steps, matrix, vector):
    """Each step has one launch of `step` and two of `bump`."""

    @annotate_function
    def bump_twice(x):
        return bump(bump(x)).block_until_ready()

    for n in range(steps):
        with StepTraceAnnotation("train", step_num=n):
            with TraceAnnotation("forward", layer=3):
                matrix = step(matrix).block_until_ready()
            vector = bump_twice(vector)
    return [float(np.asarray(matrix).sum()), float(np.asarray(vector).sum())]


def counted(steps, profile_folder=None):
    state = warm_up()
    yield "ready"
    while True:
        with jax.profiler.trace(profile_folder) if profile_folder else contextlib.nullcontext():
            result = train(int(steps), *state)
        yield result


def once(steps):
    yield train(int(steps), *warm_up())


def endless():
    """Steps until it gets a line, then says how often, and whether the result was always right."""
    state = warm_up()
    expected = train(3, *state)
    print('"ready"', flush=True)
    while True:
        for rounds in itertools.count(1):  # noqa: B007
            assert train(3, *state) == expected
            if select.select([sys.stdin], [], [], 0)[0]:
                break
        if not sys.stdin.readline():
            return iter(())
        print(rounds, flush=True)


def flood(count):
    _, vector = warm_up()
    yield "ready"
    while True:
        for _ in range(int(count)):
            vector = bump(vector)
        yield vector.block_until_ready().size


def slow_function():
    @jax.jit
    def slow(x):
        return jax.lax.fori_loop(0, 20, lambda _, y: jnp.tanh(y @ y), x)

    x = jnp.eye(400)
    slow(x).block_until_ready()
    return slow, x


def never_blocks(count):
    """Says when, on the capture's clock, the last launch returned and its result was first seen."""
    slow, x = slow_function()
    yield "ready"
    for _ in range(int(count)):
        x = slow(x)
    launched = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    not_ready = launched
    while (now := time.clock_gettime_ns(time.CLOCK_BOOTTIME)) and not x.is_ready():
        not_ready = now
        time.sleep(0.001)
    yield {"launched": launched, "last_seen_busy": not_ready}


def two_threads(count):
    matrix, vector = warm_up()
    barrier = threading.Barrier(2)

    def work(name):
        barrier.wait()
        for _ in range(int(count)):
            with TraceAnnotation(name):
                jax.block_until_ready([step(matrix), bump(vector)])

    yield "ready"
    threads = [threading.Thread(target=work, args=(name,)) for name in ("left", "right")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    yield [thread.native_id for thread in threads]


def two_devices(count):
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
    x = step(jax.device_put(jnp.eye(200), sharding))
    x = step(x).block_until_ready()
    yield "ready"
    for _ in range(int(count)):
        x = step(x).block_until_ready()
    yield len(jax.devices())


def compiles():
    warm_up()
    yield "ready"

    @jax.jit
    def größe_with_a_name_too_long_for_a_short_string(x):
        return x * 2

    for size in (3, 5, 5):
        größe_with_a_name_too_long_for_a_short_string(np.ones(size)).block_until_ready()
    yield "done"


def raises(count):
    """Errors from tracing, from a bad argument, from a running executable and from its input."""
    matrix, _ = warm_up()

    def refuse(x):
        raise ValueError("refused")

    @jax.jit
    def untraceable(x):
        return refuse(x)

    @jax.jit
    def failing(x):
        return jax.pure_callback(refuse, jax.ShapeDtypeStruct(x.shape, x.dtype), x @ x)

    def attempt(action):
        try:
            with TraceAnnotation("attempt"):
                jax.block_until_ready(action())
        except Exception as error:
            return type(error).__name__
        return None

    actions = [
        lambda: untraceable(matrix),
        lambda: step("not an array"),
        lambda: failing(matrix),
        lambda: step(matrix),
    ]
    yield [attempt(action) for action in actions] * int(count)
    yield [attempt(action) for action in actions * int(count)]


def allow_only_old_system_calls(first_unknown):
    """A seccomp filter that kills the process for any call that Linux 6.1 did not have."""
    load, at_least, done = 0x20, 0x35, 0x06
    allow, kill = 0x7FFF0000, 0x80000000
    program = [
        (load, 0, 0, 0),
        (at_least, 3, 0, 451),
        (at_least, 1, 0, 424),
        (at_least, 1, 0, first_unknown),
        (done, 0, 0, allow),
        (done, 0, 0, kill),
    ]
    install_filter(program)


def sandboxed(steps, no_memfd=""):
    state = warm_up()
    allow_only_old_system_calls(319 if no_memfd else 335)
    yield train(int(steps), *state)
    yield train(int(steps), *state)


def dies_in_a_step(greedy=""):
    state = warm_up()
    yield "ready"
    train(5, *state)
    with TraceAnnotation("last"):
        hoard = []
        while greedy:
            hoard.append(b"x" * (1 << 24))
        yield "inside"
