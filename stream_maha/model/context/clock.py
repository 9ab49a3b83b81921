"""An entity's own time, which every horizon is measured in. A wrong timestamp moves it only a little."""

import math

from stream_maha.kernels import inlined
from stream_maha.model.scratch import Event
from stream_maha.model.settings import Settings
from stream_maha.model.state import Progress

UNTIMED_STEP = 60.0  # seconds that an event counts for when there are no times at all
LONGEST_GAP = 10.0  # usual steps: a longer one counts as so many
STEPS_AVERAGED = 16


@inlined
def read_clock(settings: Settings, progress: Progress, event: Event, time: float) -> None:
    """Set the event's time, and what follows from it."""
    config, tuning = settings.config, settings.tuning
    if not abs(time) < 1e15:
        event.elapsed = progress.step if progress.has_time else UNTIMED_STEP
        event.time = progress.time + event.elapsed if progress.has_time else math.nan
    else:
        gap = time - progress.time if progress.has_time else 0.0
        event.time, event.elapsed = time, min(max(gap, 0.0), _longest_gap(settings, progress))
    event.pace = min(progress.step / tuning.window_seconds, 1 / tuning.window_events)
    event.decay = config.event_decay
    if not config.is_half_life_auto and config.time_decay:
        event.decay = math.exp(-config.time_decay * event.elapsed)
    elif config.is_half_life_auto and progress.is_series:
        event.decay = max(event.decay, 1 - config.time_decay * event.elapsed)


@inlined
def advance_clock(settings: Settings, progress: Progress, event: Event) -> None:
    is_timed = event.time == event.time
    if progress.has_time or not is_timed:
        progress.steps = min(progress.steps + 1, STEPS_AVERAGED)
        progress.step += (event.elapsed - progress.step) / progress.steps
    progress.age += event.elapsed
    if is_timed:
        # A little behind is a late event. Far behind means that the latest time was wrong.
        if not (progress.has_time and 0 < progress.time - event.time < _longest_gap(settings, progress)):
            progress.time = event.time
        progress.has_time = True


@inlined
def _longest_gap(settings: Settings, progress: Progress) -> float:
    return max(LONGEST_GAP * progress.step, settings.tuning.window_seconds)
