"""Writes traces in the shapes that torch.profiler and jax.profiler give on real accelerators.

Each function streams its file, so that a benchmark can ask for one of gigabytes.
"""

import itertools
import json
import struct

EPOCH_NS = 1_767_225_600 * 10**9
MAIN, ENGINE = 4000, 4007

# One step of kineto_events(), in microseconds.
STEP_US = 3000
LAYERS = 4
FORWARD_US, BACKWARD_US, REDUCE_US, GRAPH_US = 100, 150, 400, 20
GEMM = "void cutlass::Kernel<cutlass_80_sgemm>(Params)"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*, unsigned long, ncclWork*)"


def span(category, name, tid, begin, length, args=None):
    pid = 0 if category in ("kernel", "gpu_memcpy") else MAIN
    times = {"ts": round(5_000_000_000 + begin + 0.125, 3), "dur": length}
    return (
        {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        | times
        | {"args": args or {}}
    )


def kineto_events(steps, stacks=True, late_us=0, forward_us=FORWARD_US):
    """A host that cannot keep its GPU busy. The backward pass is on the engine's own thread, and
    the GPU's clock is ahead, so that kernels seem to begin before their calls."""
    correlations = itertools.count(100)

    def launch(tid, at, *kernels, call="cudaLaunchKernel", stream=7, notes=None):
        ids = {"correlation": next(correlations)}
        yield span("cuda_runtime", call, tid, at, 5, ids | {"cbid": 211})
        at -= 2
        for name, length in kernels:
            sizes = {"registers per thread": 32, "grid": [64, 1, 1], "block": [128, 1, 1]}
            args = ids | {"device": 0, "stream": stream} | sizes | (notes or {})
            yield span("kernel", name, stream, at, length, args)
            at += length

    def python(name, begin, length):
        return [span("python_function", name, MAIN, begin, length)] * stacks

    yield from python("train.py(40): main", 0, steps * STEP_US)
    for step in range(steps):
        t = step * STEP_US
        yield span("user_annotation", f"ProfilerStep#{step + 5}", MAIN, t, STEP_US - 1)
        yield from python("nn.Module: Net_0", t + 5, 890)
        yield from python("model.py(12): forward", t + 6, 888)
        for layer in range(LAYERS):
            at, order = t + 10 + 200 * layer, {"Sequence number": step * LAYERS + layer}
            shapes = {
                "Input Dims": [[64], [32, 128], [128, 64], [], []],
                "Input type": ["float", "float", "float", "Scalar", "Scalar"],
            }
            yield from python(f"nn.Module: Linear_{layer}", at, 196)
            yield from python("torch/nn/modules/linear.py(124): forward", at + 1, 194)
            yield span("cpu_op", "aten::linear", MAIN, at + 2, 192, order)
            yield span("cpu_op", "aten::addmm", MAIN, at + 4, 188, order | shapes)
            yield from launch(MAIN, at + 10, (GEMM, forward_us))
            at = t + 1000 + 200 * (LAYERS - 1 - layer)
            node = "autograd::engine::evaluate_function: AddmmBackward0"
            yield span("cpu_op", node, ENGINE, at, 198, order | {"Fwd thread id": 1})
            yield span("cpu_op", "aten::mm", ENGINE, at + 2, 190)
            yield from launch(ENGINE, at + 10, (GEMM, BACKWARD_US))
        yield from python("<built-in method run_backward of object at 0x7f00>", t + 900, 1000)
        at = t + 1910 + late_us
        yield span("cpu_op", "c10d::allreduce_", MAIN, at, 30)
        yield span("cpu_op", "record_param_comms", MAIN, at + 1, 28)
        yield span("user_annotation", "nccl:all_reduce", MAIN, at + 2, 26)
        notes = {"Collective name": "allreduce", "In msg nelems": 250_000, "Group size": 2}
        notes |= {"Out msg nelems": 250_000, "dtype": "Float", "Process Group Name": "0"}
        yield from launch(MAIN, at + 10, (NCCL, REDUCE_US - late_us), stream=20, notes=notes)
        replayed = [(f"graph_kernel_{(step + k) % 3}", GRAPH_US) for k in range(2)]
        yield from launch(MAIN, t + 2400, *replayed, call="cudaGraphLaunch")
        yield from python("<built-in function sleep>", t + 2450, 500)


def write_kineto(path, events, rank=None):
    gpu = {"id": 0, "name": "NVIDIA A100", "totalGlobalMem": 40 << 30, "numSms": 108}
    head = {"schemaVersion": 1, "deviceProperties": [gpu]}
    if rank is not None:
        head["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": 2}
    with open(path, "w") as file:
        file.write(json.dumps(head)[:-1] + ',\n"traceEvents": [\n')
        for number, event in enumerate(events):
            file.write(",\n  " * (number > 0) + json.dumps(event))
        file.write(f'\n],\n"baseTimeNanoseconds": {EPOCH_NS}\n}}')
    return path


def varint(number):
    number, out = number % 2**64, bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out + bytes([number]))


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


class Plane:
    def __init__(self, number, name, **stats):
        self.types, self.stat_names, self.lines = {}, {}, []
        self.head = field(1, number) + field(2, name) + self.stats(6, stats)

    def stats(self, number, stats):
        def one(name, value):
            key = self.stat_names.setdefault(name, len(self.stat_names) + 1)
            return field(1, key) + field({str: 5, float: 2, int: 3}[type(value)], value)

        return b"".join(field(number, one(*stat)) for stat in stats.items())

    def describe(self, name, display_name="", **stats):
        if name not in self.types:
            key = len(self.types) + 1
            body = field(1, key) + field(2, name) + field(4, display_name) + self.stats(5, stats)
            self.types[name] = key, body
        return self.types[name][0]

    def line(self, number, name, events):
        """Each event is a name, its begin and length in picoseconds, and its stats."""
        body = bytearray(field(1, number) + field(2, name))
        for text, begin, length, stats in events:
            times = field(1, self.describe(text)) + field(2, begin) + field(3, length)
            body += field(4, times + self.stats(4, stats))
        self.lines.append(field(3, bytes(body)))

    def write(self, file):
        names = [(key, field(1, key) + field(2, name)) for name, key in self.stat_names.items()]
        maps = [
            field(number, field(1, key) + field(2, body))
            for number, entries in ((4, self.types.values()), (5, names))
            for key, body in entries
        ]
        parts = [self.head, *self.lines, *maps]
        file.write(varint(1 << 3 | 2) + varint(sum(map(len, parts))))
        file.writelines(parts)


PROGRAM = 12190760917235803885
MILLISECOND = 10**9
TPU_STEP = 10 * MILLISECOND

# The name, the category, the begin in a step and the length. The loop holds two products.
TPU_OPS = [
    ("copy-start", "copy-start", 0, 1750),
    ("copy-done", "copy-done", 2000, 4 * MILLISECOND - 2000),
    ("while", "while", 4 * MILLISECOND, 5 * MILLISECOND),
    ("fusion.1", "convolution fusion", 4 * MILLISECOND + 10**8, 2 * MILLISECOND),
    ("fusion.1", "convolution fusion", 6 * MILLISECOND + 5 * 10**8, 2 * MILLISECOND),
    ("all-reduce", "all-reduce", 9 * MILLISECOND, MILLISECOND),
]


def tpu_plane(core, steps):
    plane = Plane(core, f"/device:TPU:{core}", device_type_string="TPU v6 Lite")
    texts = {}
    for symbol, (name, category, _, _) in enumerate(TPU_OPS, start=1):
        shape = "bf16[8,128]{1,0:T(8,128)" + "S(5)" * ("copy" in name) + "}"
        texts[name] = f"%{name} = {shape} {name.split('.')[0]}({shape} %a, f32[] %b), x=1"
        plane.describe(
            texts[name],
            name,
            hlo_category=category,
            program_id=PROGRAM,
            symbol_id=symbol,
            flops=2 * 10**9 * ("fusion" in name),
            bytes_accessed=4096,
            tf_op=f"jit(train)/jit(main)/{'mlp' if 'fusion' in name else 'rest'}/op:",
            source_stack=f"/job/main.py:90:2\n/job/model.py:{symbol}:8\n",
        )

    def on_host(time):
        """The host's clock is matched badly in one step, which then seems half as long again."""
        into = time - 3 * TPU_STEP
        return MILLISECOND + time + max(0, min(into, 2 * TPU_STEP - into)) // 2

    def event(name, begin, length, stats):
        return name, on_host(begin), on_host(begin + length) - on_host(begin), stats

    def op(step, name, _, begin, length):
        begin += step * TPU_STEP
        return event(
            texts[name], begin, length, {"device_offset_ps": begin, "device_duration_ps": length}
        )

    module = f"jit_train({PROGRAM})"
    runs = (event(module, n * TPU_STEP, TPU_STEP, {"run_id": n + core}) for n in range(steps))
    plane.line(2, "XLA Modules", runs)
    plane.line(3, "XLA Ops", (op(n, *row) for n in range(steps) for row in TPU_OPS))
    return plane


def write_tpu(path, steps, cores=2, copies=1):
    """The host runs three steps ahead, and its launches wait for room in the queue.
    Copies of a core are quick to write."""

    def launches():
        for step in range(steps):
            begin = max(step * 10**8, (step - 3) * TPU_STEP + 2 * MILLISECOND)
            end = max(begin + 9 * 10**7, (step - 2) * TPU_STEP + MILLISECOND)
            yield "PjitFunction(train)", begin, end - begin, {}
            yield "TfrtTpuLoadedExecutable::Execute", begin + 10**6, end - begin - 2 * 10**6, {}

    with open(path, "wb") as file:
        for core in range(cores):
            plane = tpu_plane(core, steps)
            for number in range(core, cores * copies, cores):
                plane.head = tpu_plane(number, 0).head
                plane.write(file)
        host = Plane(0, "/host:CPU")
        host.line(MAIN, f"main/{MAIN}", launches())
        host.write(file)
        Plane(0, "Task Environment", profile_start_time=EPOCH_NS).write(file)
        file.write(field(4, "tpu-host"))
    return path
