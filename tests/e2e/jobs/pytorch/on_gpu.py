"""PyTorch jobs for the rig of tests/cuda, where each kernel takes a known time."""

import ctypes
import time

import torch
from torch import nn


def kernel_ns():
    """What the driver has run so far."""
    return (ctypes.c_uint64 * 2).in_dll(ctypes.CDLL("libcuda.so.1"), "standin_totals")[1]


def trainer(layers=2):
    """Returns a function that takes a step, and returns its loss."""
    blocks = (block for _ in range(layers) for block in (nn.Linear(256, 256), nn.ReLU()))
    net = nn.Sequential(*blocks).cuda()
    optimizer = torch.optim.SGD(net.parameters(), 1e-3)
    x = torch.randn(64, 256).cuda()

    def train():
        loss = net(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return train


def run(step, seconds):
    """Each part is that many seconds of steps. It answers with its own figures."""
    for n in range(5):
        step(n)
    torch.cuda.synchronize()
    yield "ready"
    while True:
        began, before, steps = time.perf_counter_ns(), kernel_ns(), 0
        while time.perf_counter_ns() < began + float(seconds) * 1e9:
            step(steps)
            steps += 1
        torch.cuda.synchronize()
        wall_ns = time.perf_counter_ns() - began
        yield {"steps": steps, "step_ns": wall_ns / steps, "busy": (kernel_ns() - before) / wall_ns}


def plain(layers, seconds):
    train = trainer(int(layers))
    return run(lambda _: train(), seconds)


def busy_for(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:  # @spin
        pass  # @spin too


def reads_its_loss(every, host_ms, seconds):
    train = trainer()

    def step(n):
        busy_for(float(host_ms) / 1000)
        loss = train()
        if int(every) and n % int(every) == 0:
            loss.item()  # @item

    return run(step, seconds)


def copies(kind, seconds):
    train, batch = trainer(), torch.ones(25_000_000, pin_memory=kind == "pinned")

    def step(_):
        batch.to("cuda")  # @copy
        train()

    return run(step, seconds)


def reads_twice(seconds):
    """Each step waits for the GPU at two lines, and for its input after each."""
    train = trainer()

    def step(_):
        train().item()
        time.sleep(0.007)
        train().item()
        time.sleep(0.007)

    return run(step, seconds)


def tiny_steps(seconds):
    """Its steps take the host far less than a sample's period."""
    weight = nn.Parameter(torch.ones(8).cuda())
    weight.grad, loss = torch.ones(8).cuda(), torch.ones(1).cuda()
    optimizer = torch.optim.SGD([weight], 0.1, foreach=False)

    def step(n):
        optimizer.step()
        if n % 10 == 9:
            loss.item()

    return run(step, seconds)
