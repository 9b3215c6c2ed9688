"""What a job knows of itself."""

import itertools
import statistics
import time

import jax


def use_cache(folder):
    """Returns a list that grows with each executable that comes from the cache."""
    hits = []
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    jax.monitoring.register_event_listener(
        lambda event, **_: event.endswith("/cache_hits") and hits.append(event)
    )
    return hits


def summarise(marks, every=1):
    """`marks` are the times at which the job had the results of each `every` steps."""
    lengths = [(b - a) / every for a, b in itertools.pairwise(marks)]
    return {
        "steps": len(lengths) * every,
        "median_ns": statistics.median(lengths),
        "mean_ns": statistics.mean(lengths),
    }


def train(step, seconds, every=1):
    """Reads the result of one step in `every`, as a loop that logs its loss does."""
    marks = [time.monotonic_ns()]
    for n in itertools.count(1):
        loss = step(n)
        if n % every == 0:
            float(loss)
            marks.append(time.monotonic_ns())
            if marks[-1] - marks[0] > float(seconds) * 1e9 and len(marks) > 5:
                return summarise(marks, every)
