"""Each operation's definition in float64. It shares no code with the kernels or the suites."""

import math

import torch


def activation_and_mul(activation, x):
    dim = x.shape[-1] // 2
    gate, up = x[..., :dim].double(), x[..., dim:].double()
    if activation == "silu":
        return gate / (1 + torch.exp(-gate)) * up
    if activation == "gelu":
        return gate / 2 * (1 + torch.erf(gate / math.sqrt(2))) * up
    return gate / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (gate + 0.044715 * gate**3))) * up


def relu2(x):
    return x.double().clamp(min=0) ** 2


def scaling_penalties(logits, penalties):
    return logits.double() * penalties.double() ** torch.where(logits > 0, -1, 1)


def rms_norm(x, weight, eps=1e-6):
    x = x.double()
    return x / ((x * x).sum(-1, keepdim=True) / x.shape[-1] + eps).sqrt() * weight.double()


def rope(positions, x, head_dim, cache, is_neox):
    """As a product of complex numbers."""
    pairs = cache.shape[1] // 2
    index = torch.arange(pairs, device=x.device)
    real, imaginary = (index, index + pairs) if is_neox else (2 * index, 2 * index + 1)
    heads = x.double().reshape(len(x), x.shape[1] // head_dim, head_dim).clone()
    angles = cache.double()[positions.long()][:, None]
    turned = torch.complex(heads[..., real], heads[..., imaginary]) * torch.complex(*angles.split(pairs, dim=-1))
    heads[..., real], heads[..., imaginary] = turned.real, turned.imag
    return heads.reshape(x.shape)


def ep_moe_silu_and_mul(gateup, expert_ids, scales, first, last, rounded_to=torch.float64):
    """NaN in the rows that are left alone."""

    def rounded(values):
        return values.to(rounded_to).double()

    gate, up = gateup.double().chunk(2, dim=1)
    product = rounded(rounded(gate / (1 + torch.exp(-gate))) * up)
    by_expert = dict(enumerate([1] * (last - first + 1) if scales is None else scales.tolist(), first))
    inverses = gate.new_tensor([1 / by_expert.get(expert, math.nan) for expert in expert_ids.tolist()])
    return rounded(product * rounded(inverses)[:, None])
