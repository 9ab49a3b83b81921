"""Each feature less what the context, categories and seasons explain of it. Lags are left out of this."""

from stream_maha.kernels import helper, inlined
from stream_maha.model.gaussian.factor import LAG, MISSING, Factor, count_before, whiten
from stream_maha.model.scratch import Scratch
from stream_maha.model.settings import Config
from stream_maha.model.state import Entity


@inlined
def set_residuals(config: Config, entity: Entity, f: Factor, work: Scratch) -> None:
    """Set each reading's `residual`, `value` and `offset`, from a factor that is arranged for the event."""
    for k in range(work.event.present):
        j = f.columns[k].source
        if j < config.judged:
            reading = work.readings[j]
            reading.value, reading.offset = work.row[j], reading.baseline
            reading.residual = work.row[j] - f.columns[k].mean
    if work.roles[f.columns[0].source] < LAG:
        _condition(config, entity, f, work)


@helper
def _condition(config: Config, entity: Entity, f: Factor, work: Scratch) -> None:
    known, present, effect = count_before(f, work.roles, LAG), work.event.present, work.whitened
    # Values are taken to a fixed context, since the mean one moves whenever the model is renewed.
    for from_anchor in range(2 if entity.progress.is_series else 1):
        for k in range(present):
            j, origin = int(f.columns[k].source), f.columns[k].mean
            if from_anchor:
                origin = entity.anchor[j - config.judged] if config.judged <= j < config.numeric else 0.0
            effect[k] = work.row[j] - origin if k < known else 0.0
        whiten(f, effect, known, present)
        for k in range(known, present):
            j = f.columns[k].source
            if j < config.judged and work.roles[j] != MISSING:
                reading = work.readings[j]
                if from_anchor:
                    reading.value, reading.offset = reading.value + effect[k], reading.offset - effect[k]
                else:
                    reading.residual += effect[k]
