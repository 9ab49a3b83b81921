"""Whether events that name no time are a series, by von Neumann's (1941) ratio.

The variance of a feature's successive differences is 2(1 - ρ) times its own, for an autocorrelation of ρ.
"""

from stream_maha.kernels import helper
from stream_maha.model.gaussian.diagonal import learn_value
from stream_maha.model.gaussian.distance import FEWEST_VALUES
from stream_maha.model.gaussian.factor import MISSING
from stream_maha.model.scratch import Scratch
from stream_maha.model.settings import Settings
from stream_maha.model.state import Entity


@helper
def shows_dependence(settings: Settings, entity: Entity, work: Scratch) -> bool:
    """Learn the event. Until the entity is a series, the marginals of its views are free for this."""
    config, tuning, found = settings.config, settings.tuning, False
    for j in range(config.judged):
        differences, values, repeats = (
            entity.marginals[j],
            entity.marginals[config.judged + j],
            entity.repeats[j],
        )
        feature = entity.features[j]
        if work.roles[j] != MISSING and not (entity.incident.is_open and feature.reported):
            if values.events:
                learn_value(differences, work.row[j] - repeats.last, work.event.decay, tuning.clip)
            learn_value(values, work.row[j], work.event.decay, tuning.clip)
            repeats.last = work.row[j]
            is_smooth = differences.variance < 2 * (1 - tuning.autocorrelation) * values.variance
            rests = (
                feature.seen > 2 * feature.moves + FEWEST_VALUES
            )  # two moves in a row would pass for a trend
            found |= is_smooth and values.events >= config.usual_warmup and not rests
    return found
