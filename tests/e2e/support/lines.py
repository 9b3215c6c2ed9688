"""Finds the lines that a job names with a comment such as `# @square`."""

from support.processes import JOBS


def line_of(tag, file="inside.py"):
    lines = (JOBS / file).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, start=1) if line.endswith(f"# @{tag}")]
    return f"{file.rpartition('/')[2]}:{number}"
