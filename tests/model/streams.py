"""Streams with known right answers, and short ways to run them."""

import numpy as np

from stream_maha.model.bank import Bank
from stream_maha.model.options import Options

TEXTBOOK = {"cutoff": "chi2", "half_life": None, "robust": False}
DAY = 86400
ACCEPTED_AFTER = 1440  # events without a time, which count as a minute each


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def bank(width, rules=None, time=None, **options):
    return Bank(
        Options(list("abcdefghijklmnopqrstuvwxyz"[:width]) if width <= 26 else range(width), **options),
        rules,
        time,
    )


def run(rows, times=None, rules=None, **options):
    rows = np.asarray(rows, float).reshape(len(rows), -1)
    width = rows.shape[1] - len(options.get("context", ())) - len(options.get("categorical", ()))
    return bank(width, rules, None if times is None else "field", **options).process(rows, times)


def flagged_share(verdicts):
    return verdicts.anomaly[verdicts.scored].mean()


def story(verdicts):
    return [notice.reason or "firing" for notice in verdicts.notices]


def firing(verdicts):
    return [notice for notice in verdicts.notices if notice.reason is None]


def weighted_covariance(rows, half_life):
    """The oracle: two passes in extended precision."""
    rows = rows.astype(np.longdouble)
    weights = np.longdouble(0.5) ** (np.arange(len(rows))[::-1] / np.longdouble(half_life or np.inf))
    centred = rows - weights @ rows / weights.sum()
    return (centred.T * weights) @ centred / (weights.sum() - weights @ weights / weights.sum())
