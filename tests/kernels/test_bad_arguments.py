import re

import pytest
import torch

from kernelgauge_kernels.providers import our_kernel


def half(*shape, device="cpu"):
    return torch.zeros(*shape, dtype=torch.float16, device=device)


def ints(*shape):
    return torch.zeros(*shape, dtype=torch.int32)


KV = {"v": half(3, 8), "k_buffer": half(9, 8), "v_buffer": half(9, 8), "cache_loc": ints(3)}
VALID = {
    ("activation", "activation_and_mul"): {"activation": "silu", "x": half(5, 8)},
    ("relu2", "relu2"): {"x": half(5, 8)},
    ("penalties", "scaling_penalties"): {"logits": half(2, 8), "penalties": half(2, 8)},
    ("ep_moe", "ep_moe_silu_and_mul"): {
        "gateup": half(3, 8),
        "out": half(3, 4),
        "expert_ids": ints(3),
        "scales": torch.ones(2),
        "first": 1,
        "last": 2,
    },
    ("qknorm", "qknorm"): {"q": half(3, 4, 8), "k": half(3, 2, 8), "q_weight": half(8), "k_weight": half(8)},
    ("rope", "rope"): {
        "positions": ints(3),
        "q": half(3, 16),
        "k": half(3, 8),
        "head_dim": 8,
        "cos_sin_cache": torch.ones(5, 4),
    },
}
WRONG = [
    ("activation", {"activation": "relu"}, "must be one of silu, gelu, gelu_tanh, not 'relu'"),
    ("activation", {"x": [1.0, 2.0]}, "x must be a tensor, not list"),
    ("activation", {"x": half(5, 7)}, "must have an even length"),
    ("activation", {"x": half(())}, "must have an even length"),
    ("activation", {"x": ints(5, 8)}, "x must be torch.float16 or torch.bfloat16 or torch.float32, not torch.int32"),
    ("activation", {"x": half(8, 6).T}, "x must be contiguous, but has strides [1, 6]"),
    ("activation", {"out": half(5, 8)}, "out must have shape [5, 4], not [5, 8]"),
    ("activation", {"out": half(5, 4).bfloat16()}, "out must be torch.float16, not torch.bfloat16"),
    ("activation", {"out": half(5, 4, device="meta")}, "out must be on cpu like the other tensors, not on meta"),
    ("activation", {"expert_ids": ints(2), "expert_step": 2}, "5 rows in steps of 2 need 3 expert_ids, not 2"),
    ("activation", {"expert_ids": ints(5), "expert_step": 0}, "expert_step must be an int from 1 to"),
    ("activation", {"expert_ids": half(5)}, "expert_ids must be torch.int32 or torch.int64"),
    ("relu2", {"x": half(5, 8).double()}, "not torch.float64"),
    ("relu2", {"out": half(40)}, "out must have shape [5, 8]"),
    ("penalties", {"penalties": half(2, 1)}, "penalties must have shape [2, 8], not [2, 1]"),
    ("penalties", {"penalties": half(2, 1).expand(2, 8)}, "penalties must be contiguous"),
    ("penalties", {"logits": half(8)}, "logits must have shape [any, any], not [8]"),
    ("ep_moe", {"scales": torch.ones(1)}, "scales must have shape [2], not [1]"),
    ("ep_moe", {"expert_ids": ints(2)}, "expert_ids must have shape [3]"),
    ("ep_moe", {"first": 3}, "The first expert, 3, must not come after the last, 2"),
    ("ep_moe", {"block_size": 384}, "block_size must be a power of two"),
    ("ep_moe", {"block_size": 0}, "block_size must be an int from 1 to 16384, not 0"),
    ("ep_moe", {"block_size": 2**21}, "block_size must be an int from 1 to 16384, not 2097152"),
    ("ep_moe", {"first": 1.0}, "first must be an int from 0 to 2147483647, not 1.0"),
    ("ep_moe", {"last": 2.0}, "last must be an int"),
    ("qknorm", {"eps": -1}, "eps must be 0 or more, not -1"),
    ("qknorm", {"eps": torch.nan}, "eps must be 0 or more, not nan"),
    ("qknorm", {"q": half(3, 32)}, "q must have shape [any, any, any]"),
    ("qknorm", {"k": half(2, 2, 8)}, "k must have shape [3, any, 8], not [2, 2, 8]"),
    ("qknorm", {"k": half(2, 3, 8).transpose(0, 1)}, "k must have contiguous, separate rows"),
    ("qknorm", {"k": half(1, 2, 8).expand(3, 2, 8)}, "k must have contiguous, separate rows"),
    ("qknorm", {"k_weight": torch.ones(8)}, "k_weight must be torch.float16, not torch.float32"),
    ("qknorm", {"q_weight": half(8, device="meta")}, "q_weight must be on cpu"),
    ("qknorm", {"q": half(3, 4, 0), "k": half(3, 2, 0), "q_weight": half(0), "k_weight": half(0)}, "from 1 to"),
    ("rope", {"cos_sin_cache": half(5, 4)}, "cos_sin_cache must be torch.float32"),
    ("rope", {"cos_sin_cache": torch.ones(5, 3)}, "must have an even length"),
    ("rope", {"cos_sin_cache": torch.ones(5, 10)}, "The rotary dimension, 10, must not exceed head_dim, 8"),
    ("rope", {"q": half(3, 12)}, "The width of q, 12, must be a multiple of head_dim, 8"),
    ("rope", {"head_dim": 8.0}, "head_dim must be an int"),
    ("rope", {"cos_sin_cache": torch.ones(0, 4)}, "must have a row for every position"),
    ("rope", {**KV, "k_buffer": half(2, 8), "v_buffer": half(2, 8)}, "a row for each of the 3 tokens, not 2"),
    ("rope", {"positions": ints(4)}, "positions must have shape [3], not [4]"),
    ("rope", {"v": half(3, 8)}, "needs all of v, k_buffer, v_buffer and cache_loc"),
    ("rope", {**KV, "k_buffer": half(9, 16)}, "k_buffer must have shape [any, 8]"),
    ("rope", {**KV, "v_buffer": half(8, 8)}, "v_buffer must have shape [9, 8]"),
    ("rope", {**KV, "cache_loc": half(3)}, "cache_loc must be torch.int32 or torch.int64"),
    *((operation, {}, "need tensors on a CUDA device, not on cpu") for operation, _ in VALID),
]


@pytest.mark.parametrize(("operation", "changes", "message"), WRONG, ids=[f"{row[0]}: {row[2]}" for row in WRONG])
def test_names_the_cause(operation, changes, message):
    (key,) = (key for key in VALID if key[0] == operation)
    with pytest.raises(ValueError, match=re.escape(message)):
        our_kernel(*key)(**VALID[key] | changes)
