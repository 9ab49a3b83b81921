"""Why a message is not read, and the limits on messages; docs/events.md explains each."""

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ENTITY_BYTES = 1024

REASONS = (
    "empty",
    "too_large",
    "too_deep",
    "invalid_json",
    "not_an_object",
    "bad_value",
    "bad_time",
    "no_entity",
    "long_entity",
    "no_features",
    "unknown_schema",
    "schema_mismatch",
)


class Unreadable(Exception):
    """This message will never be readable."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason = reason
        self.detail = detail


class DecoderUnavailable(Exception):
    """The messages may be fine but cannot be decoded now. Nothing has changed: try the same batch again."""
