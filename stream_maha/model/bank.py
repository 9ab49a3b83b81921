"""The models of many entities in one array, so that one kernel call scores a batch that mixes them all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_maha.kernels import Bools, Floats, Ints
from stream_maha.model import step
from stream_maha.model.factor import floats_in_factor
from stream_maha.model.habits import NOT_A_FLAG
from stream_maha.model.incidents import FIRING, NEW_NORMAL, RECOVERED, SILENT, SILENT_GAPS
from stream_maha.model.layout import ENTITY, HABITS, Plan
from stream_maha.model.moments import Moments
from stream_maha.model.options import MAX_LEVELS, IncidentRules, Options
from stream_maha.model.verdicts import Blame, Notice, Verdicts
from stream_maha.schema.levels import LevelNames
from stream_maha.schema.times import local_seconds
from stream_maha.state.archive import ArchiveError, Arrays

_REASONS: dict[float, Any] = {
    FIRING: None,
    RECOVERED: "recovered",
    NEW_NORMAL: "new_normal",
    SILENT: "silent",
}
_MOST_BLAMED, _LEAST_SHARE = 5, 0.01
_NOTES_AT_ONCE = 256
_NO_FLOATS, _NO_INTS, _NO_BOOLS = np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.bool_)


@dataclass(frozen=True)
class Learned:
    """What one model knows about `Options.judged`: over all contexts, and less any seasonal profile."""

    events: int
    warming_up: bool
    mean: Floats
    covariance: Floats
    cholesky: Floats  # lower triangular, and invertible even where a feature is constant
    cutoff: float


class Bank:
    """One model in each slot. Slots are numbered from 0 and come into being when first used."""

    def __init__(self, options: Options, rules: IncidentRules | None = None) -> None:
        self.options = options
        self.rules = rules or IncidentRules()
        self.alpha = options.alpha if isinstance(options.cutoff, str) else None  # if the cutoff follows it
        self.size = 0  # slots in use
        self.plan = Plan(options, self.rules)
        self.state = np.zeros((1, self.plan.stride))
        self.level_names: LevelNames = {}
        self._most_names = 0
        self._notes = np.empty((_NOTES_AT_ONCE, step.NOTE_SIZE + 2 * len(options.inputs)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Bank, (self.options, self.rules), self.export()  # the plan is full of addresses

    def __setstate__(self, exported: tuple[dict[str, Any], Arrays]) -> None:
        self.restore(*exported)

    @property
    def bytes_per_slot(self) -> int:
        return self.plan.stride * 8

    @property
    def unusable(self) -> int:
        """The numbers that learning has left out."""
        return int(self.plan.record["unusable"][0])

    def process(
        self,
        values: Floats,
        times: Floats | None = None,
        *,
        slots: Ints | None = None,
        fresh: Bools | None = None,
        clock: Floats | None = None,
        names: LevelNames | None = None,
        learn: bool | Bools = True,
    ) -> Verdicts:
        """Score each row, then learn it. The result never depends on how rows are cut into batches.

        values: (rows, len(options.inputs)), NaN where missing, categories as `level_code`s.
        times: epoch seconds, NaN where unknown. slots: each row's model, by default 0.
        fresh: True where the slot passes to a new entity. Its open incident closes as `silent` first.
        clock: the partition's event time at each row, never decreasing. An entity that comes back after
            its `deadlines` entry has its incident closed as `silent` first.
        names: the names of the level codes in `values`.
        learn: False for rows that move lags, smoothing and incidents on, but are not learned.
        """
        values, rows = np.require(values, np.float64, ["C", "W"]), len(values)
        if values.shape != (rows, len(self.options.inputs)):
            raise ValueError(f"Expected rows of {len(self.options.inputs)} values, not {values.shape}.")
        if self.options.season:
            times = local_seconds(np.full(rows, np.nan) if times is None else times, self.options.timezone)
        vectors = (
            _vector(times if self.options.season else None, _NO_FLOATS, rows),
            _vector(slots, _NO_INTS, rows),
            _vector(fresh, _NO_BOOLS, rows),
            _vector(clock, _NO_FLOATS, rows),
            _vector(None if learn is True else np.broadcast_to(learn, rows), _NO_BOOLS, rows),
        )
        # A negative slot is a huge one when unsigned, so it cannot reach the kernel.
        self._grow(
            min(rows, 1) if slots is None else int(vectors[1].view(np.uint64).max(initial=0)) + (rows > 0)
        )
        self.level_names.update(names or {})
        results, notices, row = np.empty((5, rows)), [], 0
        while row < rows:
            row, written = step.many(
                self.plan.address, self.state, values, *vectors, row, results, self._notes
            )
            if written:
                notices += self._notices(self._notes[:written], values)
        self.forget_unused_names()
        return self._verdicts(results, notices)

    def after_unscored(self, rows: int, verdicts: Verdicts) -> Verdicts:
        """The verdicts with so many rows of warm-up put in front."""
        blank = Bank(self.options).process(np.full((1, len(self.options.inputs)), np.nan))
        parts = [
            (each.distance_squared, each.cutoff, each.dof, each.scale, each.tail)
            for each in (blank, verdicts)
        ]
        results = np.hstack([np.repeat(parts[0], rows, axis=1), parts[1]])
        return self._verdicts(
            results, [notice._replace(row=notice.row + rows) for notice in verdicts.notices]
        )

    def is_plain(self, slot: int) -> bool:
        """Whether an ordinary, whole row's score is just its distance under the mean and covariance."""
        options, start = self.options, self.plan.sections["habits"]
        habits = self.state[slot, start : self.plan.sections["reported"]].view(HABITS)
        has_flags = self.plan.record["has_flags"] and (habits["not_binary"] < NOT_A_FLAG).any()
        if options.columns > len(options.judged) or options.season or options.smoothing or has_flags:
            return False
        entity, moments = self._entities()[slot], self.moments(slot)
        is_settled = entity["events"] >= self.plan.record["warmup"][0] and not entity["strays"]
        return bool(is_settled and moments.varies.all() and not moments.has_gaps)

    def deadlines(self, slots: Ints) -> Floats:
        """For slots with an open incident: it is silent once the clock is strictly past this."""
        entities = self._entities()[slots]
        usual_gaps = entities["usual_gap"].astype(np.float64)
        return np.asarray(entities["heard"] + np.maximum(self.rules.silence, SILENT_GAPS * usual_gaps))

    def peaks(self, slots: Ints) -> Floats:
        """The largest squared distance so far in each slot's open incident."""
        return np.asarray(self._entities()["peak"][slots])

    def incident_counts(self, slots: Ints) -> Ints:
        """The anomalies so far in each slot's open incident."""
        return np.asarray(self._entities()["anomalies"][slots], np.int64)

    def close_silent(self, slot: int, row: int) -> Notice:
        """Close the slot's open incident because the clock passed its deadline at `row`."""
        entity, deadline = self._entities()[slot], float(self.deadlines(np.array([slot]))[0])
        notice = Notice(row, slot, "silent", int(entity["anomalies"]), float(entity["peak"]), [], deadline)
        entity["is_open"] = entity["anomalies"] = 0
        return notice

    def warming_up(self) -> int:
        """How many slots are still in warm-up. Reads one number from every slot."""
        return int(np.count_nonzero(self._entities()["events"][: self.size] < self.plan.record["warmup"]))

    def moments(self, slot: int) -> Moments:
        """A copy of the slot's mean and covariance, over all the model's columns."""
        start, size = self.plan.sections["model"], self.options.columns
        return Moments(size, self.state[slot, start : start + floats_in_factor(size)])

    def learned(self, slot: int) -> Learned:
        moments = self.moments(slot).select(range(len(self.options.judged)))
        events = int(self._entities()["events"][slot])
        cutoff = step.usual_cutoff(self.plan.address, self.state[slot].ctypes.data)
        warming_up = bool(events < self.plan.record["warmup"][0])
        return Learned(events, warming_up, moments.mean, moments.covariance, moments.cholesky, cutoff)

    def export(self) -> tuple[dict[str, Any], Arrays]:
        """The state, for `archive.pack`. The arrays are views, valid until the next `process`."""
        meta = {"levels": sorted(self._names_in_use().items()), "unusable": self.unusable}
        return meta, {"models": self.state[: self.size]}

    def restore(self, meta: dict[str, Any], arrays: Arrays) -> None:
        """Go on from exported state. The caller has checked that `Options.shape()` is the same."""
        models, essential = arrays["models"], self.plan.sections["smoothed"]
        if models.shape[1] not in (essential, essential + self.options.columns):
            raise ArchiveError("The saved models do not fit their own settings. Use another copy.")
        self.size, shape = len(models), (max(len(models), 1), self.plan.stride)
        if models.shape == shape and models.flags.owndata and models.flags.carray:
            self.state = models  # a copy of a million models would double the memory
        else:
            shared = min(models.shape[1], self.plan.stride)  # smoothing may have been turned on or off
            self.state = np.zeros(shape)
            self.state[: self.size, :shared] = models[:, :shared]
        self.level_names, self.plan.record["unusable"] = dict(meta["levels"]), meta["unusable"]

    def forget_unused_names(self) -> None:
        if len(self.level_names) > self._most_names:
            self.level_names = self._names_in_use()
            self._most_names = 2 * len(self.level_names) + self.size + 1000

    def named(self, i: int, value: float) -> float | str:
        """The value of input `i` as a person knows it."""
        is_level = i >= len(self.options.inputs) - len(self.options.categorical)
        return self.level_names.get(value, "") if is_level else value

    def _verdicts(self, results: Floats, notices: list[Notice]) -> Verdicts:
        distance, cutoff, dof, scale, tail = results
        return Verdicts(distance, cutoff, dof, distance > cutoff, dof > 0, self.alpha, scale, tail, notices)

    def _names_in_use(self) -> LevelNames:
        tables = self.state[: self.size, self.plan.sections["levels"] : self.plan.sections["profiles"]]
        codes = np.unique(tables[:, np.arange(tables.shape[1]) // MAX_LEVELS % 2 == 0]).tolist()
        return {code: self.level_names[code] for code in codes if code in self.level_names}

    def _entities(self) -> Any:
        return np.ndarray(len(self.state), ENTITY, self.state, strides=(self.bytes_per_slot,))

    def _grow(self, size: int) -> None:
        if size > len(self.state):
            # In place and in small steps, because a copy of a million models would double the memory.
            self.state.resize((size + size // 32, self.plan.stride), refcheck=False)
        self.size = max(self.size, size)

    def _notices(self, notes: Floats, values: Floats) -> list[Notice]:
        inputs = self.options.inputs
        shares, expected = np.hsplit(notes[:, step.NOTE_SIZE :], 2)
        worst = np.argsort(-shares, kind="stable")[:, :_MOST_BLAMED]
        actual = values[notes[:, 0].astype(np.int64)]
        blames = (np.take_along_axis(each, worst, 1).tolist() for each in (actual, expected, shares))
        notices = []
        for head, *columns in zip(notes[:, : step.NOTE_SIZE].tolist(), worst.tolist(), *blames, strict=True):
            row, slot, kind, anomalies, peak, deadline = head
            top = [
                Blame(inputs[i], self.named(i, value), self.named(i, usual), share)
                for i, value, usual, share in zip(*columns, strict=True)
                if kind == FIRING and share >= min(_LEAST_SHARE, columns[3][0])
            ]
            notices.append(Notice(int(row), int(slot), _REASONS[kind], int(anomalies), peak, top, deadline))
        return notices


def _vector(given: Any, empty: Any, rows: int) -> Any:
    """One type for the kernel whatever was given, and never fewer entries than it will read."""
    if given is not None and len(given) != rows:
        raise ValueError(f"Expected {rows} entries, one for each row, not {len(given)}.")
    return empty if given is None else np.require(given, empty.dtype, ["C", "W"])
