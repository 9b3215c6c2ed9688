"""Reads names, scopes, stacks and shapes out of `compiled.as_text()`."""

import re

INSTRUCTION = re.compile(r"^\s+(?:ROOT )?%?([\w.-]+) = ")


def field(line, name):
    found = re.search(rf'[{{ ]{name}=("(?:[^"\\]|\\.)*"|\d+)', line)
    if not found:
        return None
    value = found[1]
    return int(value) if value.isdigit() else value[1:-1].encode().decode("unicode_escape")


def table(text, title):
    found = re.search(rf"^{title}\n((?:\d+ .*\n)*)", text, re.MULTILINE)
    rows = (row.split(" ", 1) for row in found[1].splitlines()) if found else ()
    return {int(number): rest for number, rest in rows}


def origins(text):
    """Each instruction's name, with its op_name and its stack, the innermost frame first."""
    files, functions, locations, frames = (
        table(text, t) for t in ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
    )

    def stack(frame):
        while frame:
            location = locations[field(frames[frame], "file_location_id")]
            function = functions[field(location, "function_name_id")].strip('"')
            file = files[field(location, "file_name_id")].strip('"')
            yield f"{function} {file}:{field(location, 'line')}"
            frame = field(frames[frame], "parent_frame_id") - 1  # it is printed one too high

    found = {}
    for line in text.splitlines():
        if name := INSTRUCTION.match(line):
            metadata = line.partition(" metadata=")[2]
            where = list(stack(field(metadata, "stack_frame_id")))
            if file := field(metadata, "source_file"):
                where = [f" {file}:{field(metadata, 'source_line') or 0}"]
            found[name[1]] = (field(metadata, "op_name") or "", where)
    return found


def shapes(text):
    """Each instruction's name, with its shape, less the layout, and its operands' names."""
    plain = re.sub(r"(?<=\])\{[\d,]*\}|/\*index=\d+\*/", "", text)
    found = re.findall(r"^\s+(?:ROOT )?%([\w.-]+) = (.*?) [a-z-]+\((.*?)\)", plain, re.MULTILINE)
    return {name: (shape, re.findall(r"%([\w.-]+)", inside)) for name, shape, inside in found}


def fusion_members(text):
    """The names of the instructions in each fusion's computation."""
    bodies = {
        name: [m[1] for line in body.splitlines() if (m := INSTRUCTION.match(line))]
        for name, body in re.findall(r"^%?([\w.-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S)
    }
    fusions = re.findall(r"%?([\w.-]+) = [^\n]* fusion\([^\n]*calls=%?([\w.-]+)", text)
    return {name: bodies[callee] for name, callee in fusions}
