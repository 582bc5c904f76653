"""The gated activations in plain PyTorch."""

from __future__ import annotations

import torch
from torch.nn import functional


def activation_and_mul(activation: str, x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, dim=-1)
    if activation == "silu":
        return functional.silu(gate) * up
    return functional.gelu(gate, approximate="tanh" if activation == "gelu_tanh" else "none") * up


def filtered(op: str, x: torch.Tensor, out: torch.Tensor, expert_ids: torch.Tensor | None) -> torch.Tensor:
    """Computes every row and keeps some: picking the rows first would need a synchronisation."""
    result = activation_and_mul(op, x)
    return out.copy_(result if expert_ids is None else torch.where(expert_ids[:, None] == -1, out, result))
