"""The time and size of `replay --report` for a million rows, and the time of `calibrate`."""

import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import correlated_events, show, show_target, side_by_side

ROWS = 1_000_000


def cpu_seconds(*arguments: object) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, command = used(), [Path(sys.executable).with_name("stream-maha"), *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return used() - start


def measure(folder: Path, entities: int, faults: int) -> None:
    rng, values = np.random.default_rng(0), correlated_events(ROWS, 8)
    fault = rng.random(ROWS) < faults / ROWS
    values[fault, 0] += rng.uniform(10, 40, fault.sum())
    hosts = [f"host-{number}" for number in range(entities)] * (ROWS // entities)
    times = 1_700_000_000 + np.arange(ROWS) // entities * 10
    data, page = folder / "events.csv", folder / "report.html"
    pl.DataFrame(values).with_columns(host=pl.Series(hosts), ts=times, fault=fault).write_csv(
        data, float_precision=3
    )
    given = (data, "--entity", "host", "--time", "ts", "--label", "fault")
    commands = {
        "replay": ("replay", *given),
        "replay --report": ("replay", *given, "--report", page),
        "calibrate": ("calibrate", *given),
    }
    print(f"{ROWS:,} rows; entities: {entities:,}; faults: about {faults:,}")
    runs = {name: partial(cpu_seconds, *arguments) for name, arguments in commands.items()}
    for name, seconds in side_by_side(runs, repeats=3).items():
        show(f"  {name}, CPU time with start-up", seconds, "s")
    show_target("  size of the report", page.stat().st_size / 1e6, "MB", at_most=10)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        measure(Path(scratch), entities=1, faults=100)
        measure(Path(scratch), entities=1000, faults=20_000)
