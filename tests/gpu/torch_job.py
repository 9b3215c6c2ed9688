"""The PyTorch job that check_torch.py records. It needs only PyTorch with CUDA.

Each line on stdin is JSON with the arguments of run(). It answers in JSON.
"""

import functools
import json
import sys
import time

import torch
from torch import nn

LAYERS = {"small": 1, "medium": 2, "large": 4}
WIDTH = 2048


class Net(nn.Module):
    """Its parts run the same kernels, 1, 2 and 4 times."""

    def __init__(self):
        super().__init__()
        for name, count in LAYERS.items():
            layers = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(count))
            self.add_module(name, nn.Sequential(*layers))

    def forward(self, x):
        return self.large(self.medium(self.small(x))).tanh()


def profiled(run, path):
    """Adds what torch.profiler saw: the time of each kernel, in ns."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        result = run()
    profiler.export_chrome_trace(path)
    with open(path) as trace:
        events = json.load(trace)["traceEvents"]
    return result | {"kernels": [1000 * e["dur"] for e in events if e.get("cat") == "kernel"]}


def main():
    if not torch.cuda.is_available():
        sys.exit("There is no GPU: PyTorch has found none. build/standin-torch uses stand-ins.")
    torch.manual_seed(0)
    model = Net().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    inputs = torch.ones(4096, WIDTH, device="cuda", requires_grad=True)

    # With no autotuning, a kernel runs once in a step from the first.
    options = {"triton.autotune_pointwise": False, "compile_threads": 1}
    compile_once = functools.cache(lambda: torch.compile(model, options=options))

    def run(count, compiled=False, profile=None):
        """`profile` is a file for torch.profiler."""
        if profile:
            return profiled(lambda: run(count, compiled), profile)
        forward = compile_once() if compiled else model
        began = time.perf_counter_ns()
        for _ in range(count):
            optimizer.zero_grad()
            loss = forward(inputs).sum()
            loss.backward()
            optimizer.step()
            value = loss.item()
        return {"step_ns": (time.perf_counter_ns() - began) / count, "loss": repr(value)}

    run(3)
    print(json.dumps({"torch": torch.__version__}), flush=True)
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
