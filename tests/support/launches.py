"""Fingerprints of a call with two kernels, one of which can spill."""

from tests.support.histories import history, setting

FAST = {
    "name": "rms_norm_kernel",
    "grid": [4096, 1, 1],
    "block": [128, 1, 1],
    "registers": 128,
    "shared_memory": 0,
    "spills": 0,
    "code_hash": "a" * 16,
    "instructions": {"all": 400, "load_128": 8},
    "blocks_per_sm": 4,
    "occupancy": 0.25,
    "limited_by": "registers",
    "waves": 7.758,
}
SPILLING = {
    **FAST,
    "registers": 255,
    "spills": 46,
    "code_hash": "b" * 16,
    "instructions": {"all": 490, "load_128": 8, "local": 90},
    "blocks_per_sm": 2,
    "occupancy": 0.125,
    "waves": 15.52,
}
SPILLS = "Registers went from 128 to 255, and rms_norm_kernel now spills 184 bytes a thread."
IDENTICAL = "The machine code and launches are identical"


def launching(kernel, share=0.9, **fields):
    """An `edit` by which a result launches the kernel, after a memset."""
    fingerprint = {"kernels": [{"name": "memset"}, kernel], "sm_count": 132}
    return setting(fingerprint=fingerprint, kernel_shares=[round(1 - share, 3), share], **fields)


def spilling_history(before=range(6), after=range(6, 9), old=None, new=None, factor=1.38, **fields):
    """The slice is slower in the commits `after`. `old` and `new` are the two sides' edits."""
    return [
        *history(before, edit=old or launching(FAST), **fields),
        *history(after, {0: factor}, edit=new or launching(SPILLING, 0.928), **fields),
    ]
