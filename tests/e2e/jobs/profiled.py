"""Runs the second part of another job under jax.profiler."""

import importlib

import jax


def job(folder, name, *arguments):
    module, function = name.rsplit(".", 1)
    parts = getattr(importlib.import_module(module), function)(*arguments)
    yield next(parts)
    with jax.profiler.trace(folder):
        yield next(parts)
    yield "written"
