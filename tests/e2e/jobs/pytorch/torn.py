"""Compilations in which the chain of Python frames is broken for a while. CPython itself leaves it
so for a few instructions of a call."""

import ctypes
import sys

import torch

INTERPRETER_FRAME = 24  # where a frame object points to the interpreter's own
PREVIOUS = 8 if sys.version_info >= (3, 12) else 48  # and where that points to its caller


def word(address):
    return ctypes.c_size_t.from_address(address)


def spin_with_caller(address):
    link = word(word(id(sys._getframe()) + INTERPRETER_FRAME).value + PREVIOUS)
    caller, link.value = link.value, address
    for _ in range(5_000_000):
        pass
    link.value = caller


def compiling():
    zeroes = ctypes.create_string_buffer(4096)
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        for address in (8, ctypes.addressof(zeroes)):
            spin_with_caller(address)
            sum(range(5_000_000))
        return graph

    scale = torch.compile(lambda x: x.sin() * 2, backend=backend, dynamic=False)
    scale(torch.ones(1))
    yield "ready"
    graphs.clear()
    for size in range(2, 5):
        scale(torch.ones(size))
        sum(range(5_000_000))
    yield len(graphs)
