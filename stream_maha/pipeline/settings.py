"""Everything, beside its log, that a partition's results depend on."""

from dataclasses import dataclass, field
from typing import Any

from stream_maha.errors import UserError
from stream_maha.model.options import IncidentRules, Options
from stream_maha.model.settings import TimeSource

DEFAULT_MAX_ENTITIES = 1_000_000


@dataclass(frozen=True)
class Settings:
    options: Options
    rules: IncidentRules = field(default_factory=IncidentRules)
    entity: str | None = None  # the field that names an event's model; None: one model for the partition
    time: str | None = None  # the field that holds an event's time; None: the record's timestamp
    max_entities: int = DEFAULT_MAX_ENTITIES  # in each partition
    sparse: tuple[str, ...] = ()  # fields that are known to be rare, so never taken for a typo

    def __post_init__(self) -> None:
        if not 1 <= self.max_entities < 2**31:
            raise UserError(f"max_entities cannot be {self.max_entities}: use 1 to {2**31 - 1}.")
        for role, name in (("entity", self.entity), ("time", self.time)):
            if name is not None and self.fields.count(name) > 1:
                raise UserError(f"{role} cannot be {name!r}, which has another role. Give each field one.")

    @property
    def fields(self) -> tuple[str, ...]:
        """What is read from an event: the model's inputs, then the entity and the time if they are named."""
        return (*self.options.inputs, *(name for name in (self.entity, self.time) if name is not None))

    @property
    def time_source(self) -> TimeSource:
        return "record" if self.time is None else "field"

    def shape(self) -> dict[str, Any]:
        """The settings that give a snapshot its meaning. Any other may change under it."""
        return {**self.options.shape(), "entity": self.entity}
