"""Made-up streams, and the commands run on them in this process."""

import numpy as np
import polars as pl
import typer
from typer.testing import CliRunner

from stream_maha.cli.calibrate import calibrate
from stream_maha.cli.replay import replay

START = 1_700_000_000


def gaussian(rows, features=3, seed=0):
    """Columns a, b, c and so on, of which the first two are correlated."""
    values = np.random.default_rng(seed).normal(size=(rows, features))
    values[:, 1:2] = 0.8 * values[:, :1] + 0.6 * values[:, 1:2]
    return pl.DataFrame(values, list("abcdefgh"[:features]), orient="row")


def with_faults(frame, rows, size, column="a"):
    fault = np.isin(np.arange(len(frame)), rows)
    return frame.with_columns(pl.col(column) + fault * size, fault=fault)


def with_times(frame, step=60):
    return frame.with_columns(ts=START + step * np.arange(len(frame)))


def run(command, *arguments):
    app = typer.Typer()
    app.command()({"calibrate": calibrate, "replay": replay}[command])
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
