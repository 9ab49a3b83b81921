"""A feature of a series that always varied, and now repeats one value."""

from stream_maha.kernels import Floats, inlined
from stream_maha.model.gaussian.factor import MISSING
from stream_maha.model.options import MOST_EVENTS
from stream_maha.model.scratch import Scratch
from stream_maha.model.settings import Settings
from stream_maha.model.state import Entity, Repeats


@inlined
def track_repeats(settings: Settings, entity: Entity, work: Scratch, x: Floats) -> bool:
    """Note the event's values. True if any feature is stuck."""
    age, found = entity.progress.age, False
    for j in range(settings.config.judged):
        repeats = entity.repeats[j]
        if work.roles[j] == MISSING:
            continue
        if x[j] == repeats.last:
            repeats.count = min(repeats.count + 1, MOST_EVENTS)
            found |= is_stuck(settings, repeats, age)
            continue
        if repeats.changes:
            rest = age - repeats.since
            if is_stuck(settings, repeats, age):  # it takes two such spells to make them normal
                rest, repeats.last_stuck = min(rest, repeats.last_stuck), rest
            repeats.longest = max(repeats.longest, rest)
            change = abs(x[j] - repeats.last)
            repeats.smallest_change = min(repeats.smallest_change, change) if repeats.changes > 1 else change
        repeats.last, repeats.since, repeats.count = x[j], age, 0
        repeats.changes = min(repeats.changes + 1, MOST_EVENTS)
    return found


@inlined
def is_stuck(settings: Settings, repeats: Repeats, age: float) -> bool:
    tuning = settings.tuning
    is_long = age - repeats.since >= max(tuning.stuck_factor * repeats.longest, tuning.window_seconds)
    return (
        is_long and repeats.count >= tuning.window_events and repeats.changes >= settings.config.usual_warmup
    )
