"""Programs written the way each library's own tutorial writes them, with no thought of a profiler.

Each module has `job(cache, seconds)`. It compiles with that folder as JAX's persistent cache, and
says how many executables came from there. It then works for that long, and says what its own clock
and counters saw. A comment that begins with @ names its line for the tests.
"""
