"""The HTML report of `replay --report`: a recording of bounded size, and the page that is drawn from it."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from stream_maha.analysis.report.recording import Recording
from stream_maha.errors import UserError
from stream_maha.pipeline.settings import Settings


class Report(Recording):
    """Give each outcome to `add`, then call `write`."""

    def __init__(self, settings: Settings, title: str) -> None:
        if not (find_spec("plotly") and find_spec("jinja2")):
            raise UserError(
                "The report needs plotly and Jinja2: run `pip install plotly jinja2`, or install "
                "stream-maha with its `report` extra."
            )
        super().__init__(settings)
        self.title = title

    def write(self, path: str | PathLike[str]) -> None:
        from stream_maha.analysis.report.page import render

        try:
            Path(path).write_text(render(self, self.title), encoding="utf-8", errors="replace")
        except OSError as error:
            raise UserError(f"The report cannot be written to {path}: {error.strerror}.") from error
