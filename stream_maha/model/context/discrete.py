"""Features of independent events that rest at one value and often leave it, such as flags and low counts.

Robust weights would never learn their moves, and flag each one. So an ordinary move is conditioned on, like
a category's level, and only an unusually large or long one is judged.
"""

import math

from stream_maha.kernels import inlined
from stream_maha.model.gaussian.factor import INDICATOR, JUDGED, MISSING
from stream_maha.model.options import AUTO_HALF_LIFE
from stream_maha.model.scratch import Scratch
from stream_maha.model.settings import Settings
from stream_maha.model.state import Entity, Feature

_MEMORY = AUTO_HALF_LIFE[0]


@inlined
def is_discrete(feature: Feature) -> bool:
    """It has left its mode twice lately, yet is there in three events of four."""
    return 2 <= feature.moves <= feature.seen / 4


@inlined
def mark_discrete(settings: Settings, entity: Entity, work: Scratch) -> None:
    for j in range(settings.config.judged):
        feature = entity.features[j]
        if is_discrete(feature) and work.roles[j] == JUDGED:
            move = abs(work.row[j] - feature.mode)
            is_brief = feature.away < settings.tuning.run**2
            if move == 0 or (is_brief and move <= 2 * settings.tuning.worse * math.exp(feature.log_move)):
                work.roles[j] = INDICATOR


@inlined
def track_modes(settings: Settings, entity: Entity, work: Scratch) -> None:
    """Boyer and Moore's majority vote."""
    for j in range(settings.config.judged):
        feature, value = entity.features[j], work.row[j]
        if work.roles[j] == MISSING:
            continue
        if value == feature.mode:
            feature.seen, feature.away = feature.seen + 1, 0
        elif feature.seen <= 2 * feature.moves + 1:
            feature.mode, feature.seen, feature.moves = value, 1.0, 0.0
        else:
            feature.seen, feature.moves = feature.seen + 1, feature.moves + 1
            feature.away = min(feature.away + 1, 100)
            feature.log_move += (math.log(abs(value - feature.mode)) - feature.log_move) / feature.moves
        if feature.seen > _MEMORY:
            feature.seen, feature.moves = feature.seen / 2, feature.moves / 2
