"""Jobs whose ops, scopes and lines are known by construction. Each compiles before it is ready.

A comment that begins with @ names its line for the tests.
"""

import ctypes
import gc
import hashlib
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import named_scope

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def for_cpu_seconds(step, seconds):
    """Compiles, and then steps until it has used that much CPU. Says how many steps it took."""
    jax.block_until_ready(step())
    yield "ready"
    while True:
        end, steps = time.process_time() + float(seconds), 0
        while time.process_time() < end:
            jax.block_until_ready(step())
            steps += 1
        yield steps


def nested(steps):
    def cell(carry, _):
        with named_scope("cell"):
            return jnp.tanh(carry @ carry), None  # @cell

    @jax.jit
    def model(m):
        with named_scope("encoder"):
            with named_scope("square"):
                z = m @ m.T  # @square
            with named_scope("spectrum"):
                _, vectors = jnp.linalg.eigh(z)  # @spectrum
        with named_scope("décodeur <b>"):
            return jax.lax.scan(cell, vectors, None, length=5)[0]

    m = jax.random.normal(jax.random.key(0), (300, 300))
    model(m).block_until_ready()
    yield "ready"
    while True:
        for _ in range(int(steps)):
            model(m).block_until_ready()  # @caller
        yield "done"


def crowded(steps):
    """Real programs compile hundreds of small modules before their main one."""
    others = [jax.jit(lambda x, n=n: x + n) for n in range(140)]
    for function in others:
        function(1.0)
    yield from nested(steps)


def fused(seconds):
    @jax.jit
    def chain(x):
        with named_scope("first"):
            x = jnp.sin(x)  # @first
        with named_scope("second"):
            return jnp.exp(x)  # @second

    def tick(carry, _):
        with named_scope("up"):
            carry = jnp.sin(carry)  # @up
        with named_scope("down"):
            return jnp.cos(carry), None  # @down

    @jax.jit
    def small_loop(x):
        return jax.lax.scan(tick, x, None, length=50_000)[0]

    big, small = jnp.ones(500_000), jnp.ones(2)
    return for_cpu_seconds(lambda: (chain(big), small_loop(small)), seconds)


def twins(kind, seconds):
    """Three scopes run one layer once, twice and three times, on the pool's threads."""
    layer = {"kernel": lambda x: jnp.sin(x) * 2, "library": lambda x: x @ x}[kind]
    # If malloc gave memory back, some layers would pay for page faults and others not.
    for threshold in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:
        assert ctypes.CDLL(None).mallopt(threshold, 32 << 20)

    @jax.jit
    def stack(inputs):
        outputs = []
        for name, part in ("once", inputs[:1]), ("twice", inputs[1:3]), ("thrice", inputs[3:]):
            with named_scope(name):
                outputs += map(layer, part)
        return outputs

    inputs = [jax.random.normal(jax.random.key(n), (512, 512)) for n in range(6)]
    return for_cpu_seconds(lambda: stack(inputs), seconds)


def gradient(seconds):
    def loss(weights, x):
        for n, w in enumerate(weights):
            with named_scope(f"layer{n}"):
                x = jnp.tanh(x @ w)
        return x.sum()

    step, x = jax.jit(jax.grad(loss)), jnp.eye(400)
    return for_cpu_seconds(lambda: step([x, x], x), seconds)


def many_ops(launches, length):
    @jax.jit
    def decay(x):
        return jax.lax.scan(lambda c, _: (c * 0.999 + 0.1, None), x, None, length=int(length))[0]

    x = decay(jnp.ones(1024)).block_until_ready()
    yield "ready"
    for _ in range(int(launches)):
        decay(x).block_until_ready()
    yield "done"


def ends_on_the_pool(launches):
    """Its last op is split over the pool, and so short that it may end as its call returns."""

    @jax.jit
    def repeat(m):
        return jax.lax.scan(lambda c, _: (jnp.tanh(c @ c), None), m @ m.T, None, length=5)[0]

    m = repeat(jax.random.normal(jax.random.key(0), (300, 300))).block_until_ready()
    yield "ready"
    for _ in range(int(launches)):
        repeat(m).block_until_ready()
    yield "done"


def dead_work():
    @jax.jit
    def forgets(x):
        with named_scope("wasted"):
            jnp.linalg.eigh(x @ x)
        return 0.0

    @jax.jit
    def remembers(x):
        return x @ x

    x = jnp.eye(50)
    while True:
        yield [float(np.sum(function(x))) for function in (forgets, remembers)]


def generations(count):
    """Compiles, runs and frees functions of one name, whose code and thunks reuse addresses. Each
    has its own scope, and alternately a sine and a cosine."""
    x = jnp.ones(400_000)
    yield "ready"
    for n in range(int(count)):

        def generation(x, n=n):
            with named_scope(f"generation{n}"):
                return (jnp.cos if n % 2 else jnp.sin)(x)

        function = jax.jit(generation)
        function(x).block_until_ready()
        end = time.monotonic() + 0.25
        while time.monotonic() < end:
            function(x).block_until_ready()
        del function, generation
        jax.clear_caches()
        gc.collect()
    yield "done"


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(n * n for n in range(2000))  # @burn


def through_c(seconds):
    return sorted([seconds], key=burn)  # @through_c


def in_kernel(seconds):
    end = time.thread_time() + seconds
    with open("/dev/urandom", "rb", buffering=0) as file:
        while time.thread_time() < end:
            hashlib.md5(file.read(1 << 20)[:8])  # @read


def python_threads():
    yield "ready"
    thread = threading.Thread(target=in_kernel, args=(0.4,))
    thread.start()
    thread.join()
    through_c(0.4)  # @outer
    yield "done"


def phases(*cpu_seconds):
    """Three functions with the same kernels, one after another. Says their calls and seconds."""
    x = jnp.eye(300)
    functions = {}
    for name in "first", "second", "third":

        def function(x):
            return (x @ x) @ x

        function.__name__ = name
        functions[f"jit_{name}"] = jax.jit(function)
        functions[f"jit_{name}"](x).block_until_ready()
    yield "ready"
    calls = {}
    for (name, function), seconds in zip(functions.items(), cpu_seconds, strict=True):
        work = for_cpu_seconds(lambda function=function: function(x), seconds)
        next(work)
        calls[name] = next(work) + 1, float(seconds)
    yield calls


def late_product(calls):
    """Work for jitscope to go through, and after it a matrix product that is new."""
    x = jnp.ones((200, 200))
    tiny, product = jax.jit(jnp.negative), jax.jit(lambda x: x @ x)
    tiny(x).block_until_ready()
    yield "ready"
    tiny(x).block_until_ready()
    yield "seen"
    for _ in range(int(calls)):
        tiny(x).block_until_ready()
    product(x).block_until_ready()
    yield "done"


def products():
    """A matrix product that is compiled before the job is ready, and a convolution after."""
    early = jax.jit(lambda a, b: a @ b)
    a, b = jnp.ones((200, 300)), jnp.ones((300, 100))
    image, kernel = jnp.ones((1, 8, 32, 32)), jnp.ones((16, 8, 3, 3))
    early(a, b).block_until_ready()
    yield "ready"

    @jax.jit
    def late(image, kernel):
        return jax.lax.conv(image, kernel, (1, 1), "VALID")

    for _ in range(20):
        jax.block_until_ready([early(a, b), late(image, kernel)])
    yield "done"
