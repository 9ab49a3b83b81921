"""How commands that run until told to stop hear of it."""

import os
import signal
from collections.abc import Callable


def on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def exit_on_stop_signal() -> None:
    """For start-up, while nothing is held. An exception could be swallowed by an import or the compiler."""
    on_stop_signal(lambda: os._exit(0))
