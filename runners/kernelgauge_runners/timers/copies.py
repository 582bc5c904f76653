"""Copies of a case's arguments that keep their strides, and keep views of one storage together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from kernelgauge.suite import Case, Function, SuiteError
from kernelgauge_runners.timers.nested import (
    CONTAINERS,
    attributes,
    copy_attributes,
    copy_of,
    is_simple_tensor,
    is_transparent,
    parts,
    referents,
    walk,
)

_ALIGNMENT = 512  # that of torch's CUDA allocator
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def pass_to(self, function: Function) -> Any:
        return function(*self.args, **self.kwargs)

    def contents(self) -> Iterator[tuple[str, Any]]:
        yield from walk(self.args, "args")
        yield from walk(self.kwargs, "kwargs")

    def tensors(self) -> dict[str, torch.Tensor]:
        """The tensors by their paths, such as `args[0].weight`."""
        return {path: value for path, value in self.contents() if isinstance(value, torch.Tensor)}

    def integers(self) -> dict[str, int]:
        owners = ((path, value) for path, value in self.contents() if is_transparent(value))
        return {path + step: part for path, value in owners for step, part in parts(value) if type(part) is int}


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is an ordinary strided tensor or parameter."""
    return type(tensor) in _PLAIN_TYPES and _is_strided(tensor)


def has_storage(tensor: torch.Tensor) -> bool:
    """Whether its values are in a storage of its own, unlike those of a sparse tensor or one that wraps others."""
    with torch._C.DisableTorchFunctionSubclass():
        return _is_strided(tensor) and tensor.data_ptr() != 0


def as_base_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, without a subclass's behaviour."""
    if type(tensor) in _PLAIN_TYPES or not has_storage(tensor):
        return tensor
    with torch._C.DisableTorchFunctionSubclass():
        return _view(tensor.untyped_storage(), tensor)


def storage_key(tensor: torch.Tensor) -> int:
    return as_base_tensor(tensor).untyped_storage().data_ptr()


def storages_of(tensors: Iterable[torch.Tensor]) -> dict[int, torch.Tensor]:
    """Each storage as a tensor of bytes, by its address."""
    found = {
        storage.data_ptr(): storage for storage in (as_base_tensor(tensor).untyped_storage() for tensor in tensors)
    }
    return {key: torch.empty(0, dtype=torch.uint8, device=one.device).set_(one) for key, one in found.items()}


def _is_strided(tensor: torch.Tensor) -> bool:
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta or tensor.is_conj() or tensor.is_neg()
    return tensor.layout == torch.strided and not special


def _view(storage: torch.UntypedStorage, like: torch.Tensor) -> torch.Tensor:
    empty = torch.empty(0, dtype=like.dtype, device=like.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class Inputs:
    """A case's own arguments. Nothing is ever called with them, so they stay as the case made them."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.arguments = Arguments(tuple(case.args), dict(case.kwargs))
        contents = dict(self.arguments.contents())
        found = {path: value for path, value in contents.items() if isinstance(value, torch.Tensor)}
        # A provider may ask for one argument's gradient by another, which a copy of that other would not get.
        earlier = nodes_before(found.values()) if case.passes == "forward" else ()
        self.copied = {path: tensor for path, tensor in found.items() if tensor.grad_fn not in earlier}
        self.differentiated: set[int] = set()  # the ids of those into whose own graphs a call has gone back
        others = {path: value for path, value in contents.items() if not isinstance(value, CONTAINERS)}
        holders, bound = set(map(id, self.copied.values())), {}
        if len(others) > len(self.copied):
            bound = _bound_beyond(contents)
            holders = _holders(contents.values(), bound.values(), holders)
        self.shared = {
            path: value for path, value in others.items() if not (id(value) in holders or _may_receive_tensors(value))
        }
        self.has_objects = len(others) > len(self.shared) + len(self.copied)
        self.shared |= {path: value for path, value in bound.items() if id(value) not in holders}
        self._classes = {path: type(value) for path, value in others.items() if path not in self.shared}
        self._generators = {one: one.get_state() for one in self.shared.values() if isinstance(one, torch.Generator)}
        self.by_id = {id(tensor): tensor for tensor in self.copied.values()}
        self.storage_keys = {key: storage_key(tensor) for key, tensor in self.by_id.items() if has_storage(tensor)}
        self.storages = storages_of(map(self.by_id.__getitem__, self.storage_keys))
        # For the others, a view of other memory is the whole copy.
        self.non_simple = {
            key: tensor
            for key, tensor in self.by_id.items()
            if key not in self.storage_keys or not is_simple_tensor(tensor)
        }
        self.nbytes = sum(content.numel() for content in self.storages.values())

    def rewind_generators(self) -> None:
        """So that a checked call draws the same numbers as the reference's."""
        for generator, state in self._generators.items():
            generator.set_state(state)

    def common(self) -> dict[str, Any]:
        """What the calls so far have had in common, although each had its own copy of the arguments."""
        graphs = {path: tensor for path, tensor in self.copied.items() if id(tensor) in self.differentiated}
        return self._classes | self.shared | graphs


def nodes_before(tensors: Iterable[torch.Tensor]) -> set[Any]:
    """The nodes of their autograd graphs that come before their own."""
    found: set[Any] = set()
    pending: list[Any] = [tensor.grad_fn for tensor in tensors if tensor.grad_fn]
    while pending:
        earlier = {node for node, _ in pending.pop().next_functions} - found - {None}
        found |= earlier
        pending += earlier
    return found


class _StandIn(torch.autograd.Function):
    """A copy that hands its gradient on to the original, whose graph a provider may be there to run."""

    @staticmethod
    def forward(ctx: Any, original: torch.Tensor, made: list[torch.Tensor], differentiated: set[int]) -> torch.Tensor:
        ctx.note = partial(differentiated.add, id(original))
        return made[0]  # in a list, or autograd would take the result for a view of an input

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        ctx.note()
        return gradient, None, None


def _bound_beyond(contents: dict[str, Any]) -> dict[str, Any]:
    """What the functions among them are bound to, and is not among them itself."""
    found, seen, pending = {}, set(map(id, contents.values())), list(contents.items())
    # `functools.wraps` gives a function the dicts of the module that it wraps.
    seen |= {id(part) for one in contents.values() if isinstance(one, torch.nn.Module) for part in vars(one).values()}
    for path, value in pending:
        for name, part in referents(value).items():
            if id(part) not in seen:
                seen.add(id(part))
                found[f"{path}.{name}"] = part
                pending.append((f"{path}.{name}", part))
    return found


def _holders(values: Collection[Any], bound: Collection[Any], tensors: Iterable[int]) -> set[int]:
    """The tensors' ids, and those of the values that lead to one, as a module's compiled `forward` does."""
    owners = defaultdict(list)
    for value in (*values, *bound):
        for part in referents(value).values():
            owners[id(part)].append(id(value))
    for value in values:
        if is_transparent(value) and not isinstance(value, torch.Tensor):
            for _, part in parts(value):
                owners[id(part)].append(id(value))
    found, pending = set(), list(tensors)
    while pending:
        found.add(current := pending.pop())
        pending += owners.pop(current, ())
    return found


def _may_receive_tensors(value: Any) -> bool:
    """Whether a call may put a tensor into it, as into a cache that starts empty."""
    if isinstance(value, torch.nn.Module | SimpleNamespace):
        return is_transparent(value)
    frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
    if frozen or callable(value) or isinstance(value, torch.Tensor) or not is_transparent(value):
        return False
    return any(part is None or (isinstance(part, list | dict) and not part) for part in attributes(value).values())


class Copies:
    """`count` independent sets of arguments. The storages in `shared` are copied only once, for all sets."""

    def __init__(self, inputs: Inputs, count: int = 1, *, shared: Collection[int] = ()) -> None:
        self.count = count
        self._inputs = inputs
        self._slabs = {key: Slab(content, 1 if key in shared else count) for key, content in inputs.storages.items()}
        self._views = {
            key: self._slabs[storage].views(inputs.by_id[key], count) for key, storage in inputs.storage_keys.items()
        }

    def arguments(self, index: int = 0) -> Arguments:
        """New objects around that set's memory, without the gradients and attributes that earlier calls have set."""
        non_simple = self._inputs.non_simple
        memo: dict[int, Any] = {id(value): value for value in self._inputs.shared.values()}
        for key, views in self._views.items():
            if key not in non_simple:  # but an earlier call may have asked for its gradient
                memo[key] = views[index].detach() if views[index].requires_grad else views[index]
        try:
            for tensor in non_simple.values():
                self._copy_tensor(tensor, index, memo)
            for key, tensor in non_simple.items():
                if not tensor.is_nested:  # whose ragged size stands for its own offsets
                    copy_attributes(tensor, memo[key], memo)
                if tensor.is_leaf and id(tensor.grad) in memo:
                    memo[key].grad = memo[id(tensor.grad)]
            args, kwargs = self._inputs.arguments
            return Arguments(
                tuple([copy_of(arg, memo) for arg in args]), {name: copy_of(kwargs[name], memo) for name in kwargs}
            )
        except TypeError as error:
            raise SuiteError(f"Each call needs its own copy of the arguments, but copying fails: {error}") from error

    def _copy_tensor(self, tensor: torch.Tensor, index: int, memo: dict[int, Any]) -> Any:
        key = id(tensor)
        if key in memo:
            return memo[key]
        if key in self._views:
            made = torch.Tensor._make_subclass(type(tensor), self._views[key][index])
        elif hasattr(tensor, "__tensor_flatten__"):
            names, context = tensor.__tensor_flatten__()
            inner = {name: getattr(tensor, name) for name in names}
            inner = {
                name: self._copy_tensor(part, index, memo) if id(part) in self._inputs.by_id else part
                for name, part in inner.items()
            }
            made = tensor.__tensor_unflatten__(inner, context, tensor.shape, tensor.stride())  # type: ignore[attr-defined]
        elif type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            layout: dict[str, Any] = {"dtype": tensor.dtype, "device": tensor.device, "layout": tensor.layout}
            made = torch.Tensor._make_wrapper_subclass(type(tensor), tensor.shape, tensor.stride(), **layout)
        else:  # sparse, quantized or empty
            with torch._C.DisableTorchFunctionSubclass():
                made = tensor.detach().clone()
            made = made if type(tensor) is torch.Tensor else torch.Tensor._make_subclass(type(tensor), made)
        with torch._C.DisableTorchFunctionSubclass():
            if tensor.grad_fn and self._inputs.case.passes == "forward":
                with torch.enable_grad():
                    made = _StandIn.apply(tensor, [made], self._inputs.differentiated)  # type: ignore[no-untyped-call]
            memo[key] = made.requires_grad_() if tensor.requires_grad else made
        return made

    def written(self) -> frozenset[int]:
        """The keys of the storages whose first copy no longer has the case's bytes."""
        return frozenset(key for key, slab in self._slabs.items() if not slab.is_unchanged())

    def changed(self, tensors: dict[str, torch.Tensor], index: int, written: Collection[int]) -> frozenset[str]:
        """The paths at which a call on that set has written to a tensor, or left a new one."""

        def is_unchanged(path: str, tensor: torch.Tensor) -> bool:
            original = self._inputs.copied.get(path)
            if original is None:
                return any(tensor is value for value in self._inputs.shared.values())
            if id(original) not in self._views:  # a wrapper's tensors have paths of their own
                is_clone = type(tensor) is torch.Tensor and not tensor.is_inference()
                return not (has_storage(tensor) or (is_clone and tensor._version))
            view = self._views[id(original)][index]
            in_place = tensor is view or (has_storage(tensor) and as_base_tensor(tensor).is_set_to(view))
            return in_place and self._inputs.storage_keys[id(original)] not in written

        return frozenset(path for path, tensor in tensors.items() if not is_unchanged(path, tensor))

    def restore(self, keys: Collection[int]) -> None:
        for key in keys:
            self._slabs[key].restore()

    def holds(self, tensor: torch.Tensor) -> bool:
        return any(slab.holds(tensor.data_ptr()) for slab in self._slabs.values())


class Slab:
    """All copies of one storage in one allocation, so that a single kernel fills them."""

    def __init__(self, content: torch.Tensor, count: int) -> None:
        size = content.numel()
        step = -(-size // _ALIGNMENT) * _ALIGNMENT
        pinned = content.is_cpu and content.is_pinned()
        # Wide elements copy and compare several times faster than bytes.
        word = torch.int64 if size % 8 == 0 else torch.uint8
        self._content = content.view(word)
        layout = (count, size // word.itemsize), (step // word.itemsize, 1)
        self._rows = torch.empty_strided(*layout, dtype=word, device=content.device, pin_memory=pinned)
        whole = self._rows.untyped_storage()
        self._addresses = range(whole.data_ptr(), whole.data_ptr() + whole.nbytes())
        self._storages = [whole[start : start + size] for start in range(0, count * step, step)]
        self.restore()

    def restore(self) -> None:
        self._rows.copy_(self._content)

    def is_unchanged(self) -> bool:
        return torch.equal(self._rows[0], self._content)

    def holds(self, address: int) -> bool:
        return address in self._addresses

    def views(self, like: torch.Tensor, count: int) -> list[torch.Tensor]:
        like = as_base_tensor(like)
        layout = (like.storage_offset(), tuple(like.shape), like.stride())
        storages = self._storages * (count // len(self._storages))
        empty = like.new_empty(0)  # its `data` is a new tensor each time, for a fifth of the cost
        return [empty.data.set_(storage, *layout) for storage in storages]
