"""One feature's part of a Gaussian with a diagonal covariance, as it is learned and as it judges."""

from stream_maha.kernels import Count, inlined
from stream_maha.model.gaussian.update import weight_within
from stream_maha.model.options import MOST_EVENTS


class Marginal:
    events: Count
    weight: float
    mean: float
    variance: float
    reference_weight: float
    reference_mean: float
    reference_variance: float  # 0 until there is a reference


@inlined
def learn_value(m: Marginal, value: float, decay: float, limit: float) -> None:
    """Welford's update, in which the value counts for a squared standard score of `limit` at most."""
    delta, weight = value - m.mean, 1.0
    if delta * delta > limit * m.variance and m.events >= 4:
        weight = weight_within(limit, delta * delta, m.variance, m.mean)
    m.events = min(m.events + 1, MOST_EVENTS)
    m.weight = decay * m.weight + weight
    share = weight / m.weight
    m.mean += share * delta
    m.variance = (1 - share) * (m.variance + share * delta * delta)


@inlined
def restart(m: Marginal) -> None:
    m.events = 0
    m.weight = m.mean = m.variance = 0.0


@inlined
def revert(m: Marginal) -> None:
    """Drop what was learned since the reference was made."""
    m.events = int(min(m.reference_weight, MOST_EVENTS))
    m.weight, m.mean, m.variance = m.reference_weight, m.reference_mean, m.reference_variance
