"""What lies where: the memory of one entity, and the plan that all the compiled code works from.

The model's columns are the judged features, the context, the lagged features, then each category's dummies.
An entity's layout is part of the saved format: changing it needs a new version in `archive.py`.
"""

import math
from typing import Any

import numpy as np

from stream_maha.model import laws
from stream_maha.model.factor import floats_in_factor
from stream_maha.model.options import DIRECTIONS, MAX_LEVELS, IncidentRules, Options
from stream_maha.model.pointers import ADDRESS, record_reader

ADAPTIVE, CHI2, FIXED = range(3)
_MOST_BINS = 2880


def _record(*groups: tuple[Any, str]) -> np.dtype[np.void]:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


# All zeros is a new entity.
ENTITY = _record(
    ("f8", "events"),  # learned
    ("f8", "peak witness_value heard"),  # incidents.py
    ("f4", "witness_margin usual_gap"),
    ("i4", "anomalies quiet elevated stayed witness"),
    ("f4", "scale heaviness lift"),  # cutoffs.py
    ("f4", "recent run"),  # learning.py
    ("i4", "challenged like_before since_outlier"),  # challenger.py, and the step
    ("i4", "window window_left tallied"),  # habits.py
    ("i1", "is_open accepted challenge strays"),
)
HABITS = _record(
    ("f8", "home"), ("f4", "spread blips blip earlier_blip"), ("i2", "not_binary at_home away longest")
)
SEASON = _record(("f8", "bin_seconds"), ("i8", "bins start"))

_SECTIONS = "model challenger habits reported past levels profiles smoothed"
_BY_COLUMN = "row role delta z spare deviation shown_role shown_z"
_BY_INPUT = "direction min_change rarity share expected baseline pull"
PLAN = _record(
    ("i8", "judged numeric inputs size lags seasons stride warmup usual_warmup cutoff_kind"),
    ("i8", "robust has_flags mutes every_anomaly quiet_events anomalies_to_open"),
    ("f8", "decay alpha fixed_cutoff smoothing silence"),
    ("i8", _SECTIONS),  # offsets into an entity
    (ADDRESS, f"quantiles periods trial shown precision {_BY_COLUMN} {_BY_INPUT}"),
    ("i8", "unusable"),  # a running count of `gaps`
    # The rest describes the event in hand.
    (ADDRESS, "factor"),  # that it was scored against
    ("i8", "present width gaps flags dof regressors tail reverts is_rare"),
    ("f8", "distance single unmuted context_distance rarities allowance"),
    ("f8", "cutoff extreme law_cutoff law_scale median upper knee bound widen"),
)

as_entity, as_habits, as_season, as_plan = map(record_reader, (ENTITY, HABITS, SEASON, PLAN))
HABITS_SIZE, SEASON_SIZE = HABITS.itemsize // 8, SEASON.itemsize // 8
VISIT_SIZE, BIN_SIZE = 6, 4  # the floats that come before those for each column; see seasons.py


class Plan:
    """The settings and scratch space for one thread of scoring."""

    def __init__(self, options: Options, rules: IncidentRules) -> None:
        judged, inputs, size = len(options.judged), len(options.inputs), options.columns
        numeric = inputs - len(options.categorical)
        factor = floats_in_factor(size)
        periods, profiles = _seasons(options.periods, numeric)
        lengths = [
            factor, factor, HABITS_SIZE * inputs, (inputs + 1) // 2, judged * options.lags,
            2 * MAX_LEVELS * len(options.categorical), profiles, size if options.smoothing else 0,
        ]  # fmt: skip
        starts = np.cumsum([ENTITY.itemsize // 8, *lengths]).tolist()
        self.stride: int = starts.pop()
        self.sections: dict[str, int] = dict(zip(_SECTIONS.split(), starts, strict=True))
        self.vectors = {
            "quantiles": laws.quantiles(
                max(judged, len(options.context) + judged * options.lags, 1), options.alpha
            ),
            "periods": periods,
            "trial": np.empty(factor),
            "shown": np.empty(factor),
            "precision": np.empty(judged * judged),
            **{name: np.zeros(size) for name in _BY_COLUMN.split()},
            **{name: np.zeros(inputs) for name in _BY_INPUT.split()},
        }
        self.vectors["direction"][:judged] = [
            DIRECTIONS[way] for way in options.per_feature("direction", "both")
        ]
        self.vectors["min_change"][:judged] = options.per_feature("min_change", 0.0)
        kind = {"adaptive": ADAPTIVE, "chi2": CHI2}.get(str(options.cutoff), FIXED)
        smoothing = options.smoothing or 1.0
        settings = {
            "judged": judged,
            "numeric": numeric,
            "inputs": inputs,
            "size": size,
            "lags": options.lags,
            "seasons": len(periods),
            "stride": self.stride,
            "warmup": options.warmup or options.usual_warmup,
            "usual_warmup": options.usual_warmup,
            "cutoff_kind": kind,
            "robust": options.robust,
            "has_flags": options.robust or kind != CHI2,  # the textbook knows only numbers
            "mutes": self.vectors["direction"].any() or self.vectors["min_change"].any(),
            "every_anomaly": rules.every_anomaly,
            "quiet_events": rules.quiet_events,
            "anomalies_to_open": 1 + math.ceil(2 / smoothing),  # smoothed anomalies come in runs
            "decay": 0.5 ** (1 / (options.half_life or math.inf)),
            "alpha": options.alpha,
            "fixed_cutoff": options.cutoff if kind == FIXED else 0.0,
            "smoothing": smoothing,
            "silence": rules.silence,
        }
        self.record: Any = np.zeros(1, PLAN)
        addresses = {name: vector.ctypes.data for name, vector in self.vectors.items()}
        for name, value in (settings | self.sections | addresses).items():
            self.record[name] = value
        self.address: int = self.record.ctypes.data


def _seasons(periods: tuple[float, ...], numeric: int) -> tuple[Any, int]:
    """A SEASON for each period, and the floats that their profiles take in an entity."""
    seasons, start = np.zeros(len(periods), SEASON), 0
    for i, period in enumerate(periods):
        bins = min(round(period / min(periods[0] / 96, 900)), _MOST_BINS)
        seasons[i] = period / bins, bins, start
        start += VISIT_SIZE + 3 * numeric + bins * (BIN_SIZE + 2 * numeric)
    return seasons, start
