"""How much of a capture is left unexplained."""

from support.processes import report


def without_op(folder):
    """Of the time of XLA's work."""
    rows = [r for r in report(folder, "op")["rows"] if r.get("role") in (None, "unattributed")]
    return sum(r["cpu_ns"] for r in rows if "role" in r) / sum(r["cpu_ns"] for r in rows)


def without_scope(folder):
    """Of the time of ops."""
    rows = [row for row in report(folder, "scope")["rows"] if "role" not in row]
    unknown = sum(row["apportioned_ns"] for row in rows if row["name"].endswith("(scope unknown)"))
    return unknown / sum(row["cpu_ns"] for row in rows if row["depth"] == 0)


def op_time_by_line(folder):
    """Each line's share of the time of ops."""
    times = {
        row["name"]: row["apportioned_ns"] - (row["cpu_ns"] - row["op_ns"])
        for row in report(folder, "source")["rows"]
    }
    return {name: time / sum(times.values()) for name, time in times.items()}
