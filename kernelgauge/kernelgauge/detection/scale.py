"""The scale on which all statistics work: differences are relative changes, and more is worse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernelgauge.detection.window import Flags, Floats, Ints, Series

LINEAR_SHARE = 0.01  # of its largest size: below this, a series that touches zero is scaled linearly
DIGITS = 6  # what float32 keeps through a logarithm and back
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # a float holds no higher one exactly


@dataclass(frozen=True)
class Scale:
    """The logarithm of value over `unit`; for a series with zero or negative values its inverse hyperbolic sine."""

    unit: Floats
    positive: Flags
    sign: Floats  # -1 where higher is better

    @classmethod
    def fit(cls, series: Sequence[Series], values: Floats) -> Scale:
        """`values` is [series, time]."""
        largest = np.fmax.reduce(np.abs(values), axis=1, initial=0).astype(float)
        positive = np.asarray(~(values <= 0).any(1))
        unit = np.where(largest > 0, largest * np.where(positive, 1, LINEAR_SHARE), 1)
        return cls(unit, positive, np.array([1 if one.better == "lower" else -1 for one in series], np.float32))

    def apply(self, values: Floats) -> Floats:
        unit = self.unit[:, None]  # a tiny value over it can round to zero, so the logarithms are subtracted
        scaled = (np.log(np.where(self.positive[:, None], values, unit)) - np.log(unit)).astype(np.float32)
        scaled[~self.positive] = np.arcsinh(values[~self.positive] / unit[~self.positive])
        scaled *= self.sign[:, None]
        return scaled

    def restore(self, series: Ints, scaled: Floats) -> Floats:
        plain, unit, positive = scaled.astype(float) * self.sign[series], self.unit[series], self.positive[series]
        values = np.where(positive, np.exp(plain + np.log(unit)), unit * np.sinh(plain * ~positive))
        return to_digits(values)

    def relative_change(self, series: Ints, before: Floats, after: Floats) -> Floats:
        """The change in value between two scaled levels, over the size of the first; NaN from zero."""
        old, new = (level.astype(float) * self.sign[series] for level in (before, after))
        with np.errstate(over="ignore", invalid="ignore"):  # a change too large for a float is infinite
            size = np.abs(np.sinh(old))
            linear = (np.sinh(new) - np.sinh(old)) / np.where(size > 0, size, np.nan)
            return np.where(self.positive[series], np.expm1(new - old), np.where(new == old, 0, linear))

    def interval(self, series: Ints, before: Floats, after: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest relative change, if the scaled one is known to within `margin`."""
        one, other = (self.relative_change(series, before, after + side * margin) for side in (-1, 1))
        return np.minimum(one, other), np.maximum(one, other)


def to_digits(values: Floats) -> Floats:
    """Each rounded to DIGITS significant ones, so that it prints as short as it is known."""
    with np.errstate(divide="ignore"):
        decimals = DIGITS - 1 - np.floor(np.log10(np.abs(values)))
    usual = (decimals >= 0) & (decimals < len(_EXACT_POWERS))
    rounded, powers = np.empty(len(values)), _EXACT_POWERS[decimals[usual].astype(int)]
    rounded[usual] = np.rint(values[usual] * powers) / powers
    rounded[~usual] = [float(f"{value:.{DIGITS}g}") for value in values[~usual].tolist()]
    return rounded
