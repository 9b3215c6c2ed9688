"""What a job knows of itself."""

import itertools
import queue
import statistics
import threading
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


def summarise(marks):
    """`marks` are the times between steps."""
    lengths = [b - a for a, b in itertools.pairwise(marks)]
    return {
        "steps": len(lengths),
        "median_ns": statistics.median(lengths),
        "mean_ns": statistics.mean(lengths),
    }


def train(step, seconds, every=1, with_marks=False):
    """Reads the result of one step in `every`, as a loop that logs its loss does. Where that leaves
    steps unread, another thread notes when each is done."""
    marks, unread = [time.monotonic_ns()], queue.SimpleQueue()

    def note(result):
        result.block_until_ready()
        marks.append(time.monotonic_ns())

    def watch():
        while (result := unread.get()) is not None:
            note(result)

    watcher = threading.Thread(target=watch)
    watcher.start()
    for n in itertools.count(1):
        loss = step(n)
        (note if every == 1 else unread.put)(loss)
        if n % every == 0:
            float(loss)
            if time.monotonic_ns() - marks[0] > float(seconds) * 1e9 and n > 5 * every:
                break
    unread.put(None)
    watcher.join()
    return summarise(marks) | ({"marks": marks} if with_marks else {})
