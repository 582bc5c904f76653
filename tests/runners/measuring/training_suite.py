"""Modules, closures, backward passes and heavy kernels on a real GPU."""

import torch
from torch import nn

import kernelgauge as kg


class Doubling(torch.autograd.Function):
    """Overwrites the gradient that it is given, as Liger's kernels do."""

    @staticmethod
    def forward(ctx, x, factor, synchronises):
        ctx.factor = factor + (0 * x[0].item() if synchronises else 0)
        return x + x

    @staticmethod
    def backward(ctx, gradient):
        return gradient.mul_(ctx.factor), None, None


@kg.benchmark(
    providers={
        "in place": lambda x: Doubling.apply(x, 2, False),
        "wrong": lambda x: Doubling.apply(x, 3, False),
        "synchronises": lambda x: Doubling.apply(x, 2, True),
        "compiled": kg.Provider(build=lambda: torch.compile(lambda x: x.sin().pow(2) + x.cos().pow(2) - 1 + x * 2)),
    },
    reference=lambda x: x.double() * 2,
)
@kg.axis("passes", ["backward", "forward+backward"])
def doubling(passes):
    return kg.Case(args=(torch.randn(2**18, device="cuda", requires_grad=True),), passes=passes)


class Lazy(nn.Module):
    table = None

    def forward(self, x):
        if self.table is None:
            self.table = torch.arange(len(x), device="cuda").sin()
        return x * self.table


def holding(make):
    return kg.Provider(build=lambda: (lambda held: lambda layer, x: x * held[: len(x)])(make()))


@kg.benchmark(
    providers={
        "lazy": lambda layer, x: layer(x),
        "closure": holding(lambda: torch.ones(1024, device="cuda")),
        "too large": holding(lambda: torch.ones(2**28, device="cuda")),
        "module": kg.Provider(build=lambda: (lambda own: lambda layer, x: own(x).sum().backward())(nn.PReLU().cuda())),
    }
)
def held():
    return kg.Case(args=(Lazy(), torch.randn(1024, device="cuda")))


@kg.benchmark(providers={"graph": torch.matmul, "synchronises": lambda a, b: (a @ b, torch.cuda.synchronize())[0]})
def product():
    return kg.Case(args=tuple(torch.randn(2, 8192, 8192, dtype=torch.float16, device="cuda")))


@kg.benchmark(providers={"torch": lambda x: (torch.cuda._sleep(4_000_000), x.neg_())[1]})
def long_and_small():
    return kg.Case(args=(torch.ones(8, device="cuda"),))


class Block(nn.Linear):
    def forward(self, x):
        return super().forward(x).sigmoid().tanh()


def step(layer, x, optimizer, generator):
    layer(x + torch.rand(x.shape, generator=generator, device=x.device)).square().mean().backward()
    optimizer.step()


@kg.benchmark(providers={"torch": step}, reference=step)
@kg.axis("way", ["plain", "compiled", "own generator"])
def trained(way, device):
    layer = Block(256, 256, device=device)
    if way == "compiled":
        layer.compile()
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    generator = torch.Generator(device).manual_seed(1) if way == "own generator" else None
    return kg.Case(args=(layer, torch.randn(64, 256, device=device), optimizer, generator))


@kg.benchmark(providers={"torch": torch.Tensor.exp_}, reference=torch.Tensor.exp_)
def activations(device):
    return kg.Case(args=(nn.Linear(256, 256, device=device)(torch.randn(64, 256, device=device)),))
