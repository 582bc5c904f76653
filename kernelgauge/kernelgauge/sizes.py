"""Whether more of a size is better. Its unit does not tell: free memory is in bytes too."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from kernelgauge.units import Better

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MORE = r"free|freed|avail|available|remaining|spare|headroom|capacity|saved|savings?|reclaimed|usable|allocatable"
_MEMORY = r"mem|memory|[vd]?ram|hbm|bytes|space"
# A lock-free queue has no free memory, and autograd's saved tensors are no saving.
_IDIOM = re.compile(
    r"\b((lock|wait|pad|padding|copy|sync|conflict|alloc|allocation|non|after) free"
    r"|saved (activations?|tensors?|for|model|checkpoint|file)|shared mem(ory)? reduction)\b"
)
# A reduction is a kind of kernel, unless it is one of memory.
_REDUCTION = re.compile(rf"\b(({_MEMORY}|size|usage|footprint|peak) reduction|reduction (in|of))\b")
_JOINED = re.compile(rf"\b({_MORE}|{_MEMORY})({_MORE}|{_MEMORY})\b")
_SAYS_MORE = re.compile(rf"\b({_MORE}|({_MEMORY}) left)\b")
_SAYS_MORE_MEMORY = re.compile(rf"\b(({_MORE})( \w+)? ({_MEMORY})|({_MEMORY}) ({_MORE}))\b|^({_MORE})$")
_SAYS_SAVING = re.compile(r"\b(saved|savings?)\b")
_SAYS_LESS = re.compile(r"\b(peak|used|usage|allocated|reserved|footprint|overhead|wasted?|workspace|drop|lost)\b")
_GOES_EITHER_WAY = re.compile(
    r"\b(cache|pool|limit|budget|unused|unallocated|unreserved|idle|left|processed|transferred|supported|fits?"
    r"|reduction|gain|improvement|released|reclaimable|recovered)\b"
)


def size_direction(metric: str, names: Iterable[object] = ()) -> Better | None:
    """None if it is unclear. `names` are the benchmark's and the like, which count only if they speak of memory."""
    own = _words(metric)
    if _SAYS_LESS.search(own):
        return "higher" if _SAYS_SAVING.search(own) else None if _SAYS_MORE.search(own) else "lower"
    if _SAYS_MORE.search(own) or any(_SAYS_MORE_MEMORY.search(_words(name)) for name in names if isinstance(name, str)):
        return "higher"
    return None if _GOES_EITHER_WAY.search(own) else "lower"


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    words = _JOINED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower())
    return _REDUCTION.sub("memory saved", _IDIOM.sub("", words))
