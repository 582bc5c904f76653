"""A training step of a small block, with two ways to run AdamW: `kernelgauge run training_step.py`."""

import torch
from torch import nn

import kernelgauge as kg


def step(model, optimizer, x, target):
    loss = nn.functional.mse_loss(model(x), target)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def step_with(**implementation):
    def call(model, optimizer, x, target):
        optimizer.param_groups[0].update(implementation)
        return step(model, optimizer, x, target)

    return call


@kg.benchmark(
    providers={"foreach": step_with(foreach=True), "fused": step_with(fused=True)},
    reference=step_with(foreach=False),
)
@kg.axis("tokens, width", [(2048, 1024), (8192, 2048)], quick=[(16, 32)])
def training_step(tokens: int, width: int, device: str) -> kg.Case:
    torch.set_float32_matmul_precision("high")
    layers = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, capturable=device == "cuda")
    x, target = torch.randn(2, tokens, width, device=device)
    step(model, optimizer, x, target)  # makes the optimizer's state, which is then copied and checked with the rest
    return kg.Case(args=(model, optimizer, x, target))
