"""Runs the second part of another job under jax.profiler."""

import importlib
import queue
import threading
import time

import jax


def job(folder, name, *arguments):
    module, function = name.rsplit(".", 1)
    parts = getattr(importlib.import_module(module), function)(*arguments)
    yield next(parts)
    with jax.profiler.trace(folder):
        yield next(parts)
    yield "written"


def prepare():
    total = 0
    for n in range(200_000):
        total += n * n
    return total


def with_a_producer():
    """A thread runs Python with hardly a call, and so keeps the GIL from the main one."""
    batches, double = queue.Queue(2), jax.jit(lambda x: 2 * x)
    spent = []

    def produce():
        for _ in range(30):
            began = time.thread_time_ns()
            batch = prepare()
            spent.append(time.thread_time_ns() - began)
            batches.put(float(batch))

    double(1.0)
    yield "ready"
    threading.Thread(target=produce).start()
    for _ in range(30):
        double(batches.get()).block_until_ready()
    yield sum(spent)
