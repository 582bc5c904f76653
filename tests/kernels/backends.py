"""The two places where a kernel can run under test, behind one interface."""

import gc
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache

import torch

from kernelgauge_kernels.providers import our_kernel

HALVES = [torch.bfloat16, torch.float16]
FLOATS = [*HALVES, torch.float32]


class Backend:
    device = None

    def randn(self, *shape, dtype):
        return torch.randn(*shape, device=self.device).mul(2).to(dtype)

    def poisoned(self, *shape, dtype):
        """NaNs, with more of them on either side: see `margins_are_intact`."""
        count = torch.Size(shape).numel()
        return torch.full((count + 128,), torch.nan, dtype=dtype, device=self.device)[64 : 64 + count].view(shape)

    def ints(self, values, dtype=torch.int32):
        return torch.tensor(values, dtype=dtype, device=self.device)

    def assert_rounded(self, actual, exact, roundings=1):
        """`actual` is within half a step of the float64 `exact` for each rounding, and float32's own error."""
        rtol = roundings * 0.5 * torch.finfo(actual.dtype).eps + 1e-5
        torch.testing.assert_close(actual.double(), exact, rtol=rtol, atol=5e-6, equal_nan=True)


class Gpu(Backend):
    device = "cuda"

    def call(self, *args, **kwargs):
        return _call(*args, **kwargs)


class Interpreter(Backend):
    """Triton chooses its interpreter on import, for the whole process, so it gets a process of its own.

    Tensors reach it as shared memory, so that what a kernel writes in place is seen here.
    """

    device = "cpu"

    def __init__(self):
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _switch_on_interpreter)

    def call(self, *args, **kwargs):
        return self.process.submit(_call, *args, **kwargs).result()


def margins_are_intact(poisoned):
    whole = poisoned._base
    return bool(whole[:64].isnan().all() and whole[-64:].isnan().all())


def _call(operation, name, *args, **kwargs):
    return our_kernel(operation, name)(*args, **kwargs)


def _switch_on_interpreter():
    os.environ["TRITON_INTERPRET"] = "1"
    warnings.simplefilter("ignore", RuntimeWarning)  # numpy's, about overflows that the kernels count on
    _round_bfloat16_to_nearest()
    _patch_language_once_a_launch()
    _skip_unused_overflow_checks()
    _build_each_block_type_once()
    gc.freeze()


def _round_bfloat16_to_nearest():
    """As a GPU does. The interpreter truncates, which doubles the error of each rounding."""
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    truncate = InterpreterBuilder.cast_impl

    def cast(builder, source, target):
        if source.dtype.scalar == tl.float32 and target.scalar == tl.bfloat16:
            source = TensorHandle(torch.tensor(source.data).bfloat16().float().numpy(), source.dtype)
        return truncate(builder, source, target)

    InterpreterBuilder.cast_impl = cast


def _patch_language_once_a_launch():
    """The interpreter does it again for each call of a device function, in each program of the grid."""
    from triton.runtime import interpreter

    patch, launch = interpreter._patch_lang, interpreter.GridExecutor.__call__

    def call(executor, *args, **kwargs):
        interpreter._patch_lang = cache(patch)
        return launch(executor, *args, **kwargs)

    interpreter.GridExecutor.__call__ = call


def _skip_unused_overflow_checks():
    """The interpreter tests each integer operation for overflow, and then drops the answer unless it is debugging."""
    from triton.runtime.interpreter import interpreter_builder

    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)


def _build_each_block_type_once():
    """Each operation would build and check its operands' types anew, which takes longer than its arithmetic."""
    from triton.language import block_type

    build, built = block_type.__init__, {}

    def copy(self, element, shape):
        if (key := (str(element), *map(int, shape))) not in built:
            build(self, element, shape)
            built[key] = vars(self)
        vars(self).update(built[key])

    block_type.__init__ = copy
