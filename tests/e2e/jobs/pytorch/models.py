"""Models that train, and that say where torch.profiler finds their time."""

import collections
import gc
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        y = self.norm1(x)
        x = x + self.attention(y, y, y, need_weights=False)[0]  # @attend
        return x + self.mlp(self.norm2(x))  # @mlp


class Transformer(nn.Module):
    def __init__(self, words=512, width=128):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(2))
        self.head = nn.Linear(width, words)

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)  # @head


class Pictures(Dataset):
    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        return torch.full((3, 32, 32), index % 7 / 7), index % 10


def convolutional_net():
    def stage(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))

    return nn.Sequential(stage(3, 32), stage(32, 64), nn.Flatten(), nn.Linear(64 * 8 * 8, 10))


def make_step(kind):
    """Returns the model, and a function that trains it for one step."""
    torch.manual_seed(0)
    if kind == "convolutional":
        model = convolutional_net()
        batches = iter(DataLoader(Pictures(), batch_size=64, num_workers=2))
    else:
        model = Transformer()
        batches = iter(lambda: (tokens := torch.randint(512, (16, 64)), tokens), None)
    run = torch.compile(model) if kind == "compiled" else model
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        inputs, targets = next(batches)
        optimizer.zero_grad()  # @zero
        loss = nn.functional.cross_entropy(run(inputs).flatten(0, -2), targets.flatten())
        loss.backward()  # @backward
        optimizer.step()  # @optimize

    return model, step


def own_shares(profile):
    """The share of each op's own time. Generated kernels have one only if Inductor is told to."""
    times = collections.Counter()
    for event in profile.key_averages():
        if event.key.startswith("aten::"):
            times[event.key] += event.self_cpu_time_total
        elif "cpp_fused" in event.key:
            times["generated kernels"] += event.self_cpu_time_total
    return {name: spent / times.total() for name, spent in times.items()}


def wide_ratio(profile):
    """The time in the products that are 512 wide, the MLPs' and the head's, over the others'."""
    times = collections.Counter()
    for event in profile.key_averages(group_by_input_shape=True):
        if event.key.startswith("aten::") and event.key.endswith("mm"):
            times[any(512 in shape for shape in event.input_shapes)] += event.self_cpu_time_total
    return times[True] / times[False]


def run_for(step, seconds):
    lengths = []
    while sum(lengths) < seconds:
        began = time.perf_counter()
        step()
        lengths.append(time.perf_counter() - began)
    return {"steps": len(lengths), "median_ns": sorted(lengths)[len(lengths) // 2] * 1e9}


def train(kind, seconds="7"):
    model, step = make_step(kind)
    for _ in range(5):
        step()
    yield [name for name, _ in model.named_modules()]
    yield run_for(step, float(seconds))

    # The profiler would count a full collection, of a third of a second, as the op that it is in.
    gc.freeze()

    # The profiler changes how often malloc gives pages back, and so the shares of ops that touch
    # new ones. So jitscope has to look at the same steps.
    with torch.profiler.profile() as profile:
        yield "profiling"
        run_for(step, float(seconds))
        yield "done"
    yield own_shares(profile)

    # Recording shapes would add to a compiled graph's own time above.
    with torch.profiler.profile(record_shapes=True) as profile:
        yield "profiling"
        run_for(step, float(seconds) / 2)
        yield "done"
    yield wide_ratio(profile)


class Chain(nn.Module):
    def __init__(self, length):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(256, 256) for _ in range(length)))

    def forward(self, x):
        return self.layers(x)  # @chain


class Ratios(nn.Module):
    """Its parts run the same ops at the same depths of the graph, on 1:2:4 of the rows."""

    def __init__(self):
        super().__init__()
        self.small, self.medium, self.large = Chain(2), Chain(2), Chain(2)

    def forward(self, x):
        return self.small(x[0]).sum() + self.medium(x[1]).sum() + self.large(x[2]).sum()


def ratios(seconds="7"):
    model = Ratios()
    inputs = [torch.ones(rows, 256) for rows in (1024, 2048, 4096)]

    def step():
        model(inputs).backward()

    step()
    yield "ready"
    yield run_for(step, float(seconds))


def endless(kind):
    _, step = make_step(kind)
    step()
    print('"ready"', flush=True)
    while True:
        step()
    yield
