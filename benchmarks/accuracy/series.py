"""The four sets of labelled series."""

from functools import cache

import numpy as np

from benchmarks.accuracy.protocol import TEXTBOOK, Stream, count, detect, mean_of
from benchmarks.accuracy.tables import HEADINGS, cells, table, target

SENSITIVITIES = 0.25, 0.5, 0.7, 1, 1.5, 2, 3, 5
_A_MIDNIGHT = 1_599_955_200  # the services have no times of their own


@cache
def load(data):
    sets = {"services": [_service(data / "services", f"service{n}.csv") for n in range(0, 20, 2)]}
    for name in ("asd", "smd", "nab"):
        sets[name] = [_series(np.load(file)) for file in sorted((data / "series" / name).glob("*.npz"))]
        if not sets[name]:
            raise FileNotFoundError(f"There are no .npz files in {data / 'series' / name}.")
    return sets


def _service(folder, file):
    train, test, labels = (
        np.loadtxt(folder / part / file, delimiter=",") for part in ("train", "test", "test_label")
    )
    edges = len(train) + np.flatnonzero(np.diff(labels > 0, prepend=False, append=False))
    times = _A_MIDNIGHT + 300.0 * np.arange(len(train) + len(test))
    return Stream(
        np.vstack([train, test]), times, len(train), list(zip(edges[::2], edges[1::2] - 1, strict=True))
    )


def _series(arrays):
    causes = [(row[0], row[1], set(np.flatnonzero(row[2:]).tolist())) for row in arrays.get("causes", ())]
    return Stream(arrays["X"], arrays["t"], int(arrays["start"]), arrays["windows"].tolist(), causes)


def measure(data, part=slice(None), **options):
    """`Figures` for each set, and for their mean."""
    sets = {
        name: count([(stream, detect(stream, **options)) for stream in streams[part]])
        for name, streams in load(data).items()
    }
    return {**sets, "mean": mean_of(sets)}


def _rows(sets):
    for name, figures in sets.items():
        blamed = figures.blamed
        top = f"{np.mean(blamed):.0%} of {len(blamed)}" if blamed else ""
        row = [name, *cells(figures, name in ("nab", "mean")), top]
        yield [f"**{cell}**" if cell and name == "mean" else cell for cell in row]


def _grouped(heading, groups):
    rows = [[title * (not i), *row] for title, sets in groups.items() for i, row in enumerate(_rows(sets))]
    return [heading, "Set", *HEADINGS, "Top feature is labelled"], rows


def defaults(data):
    sets = measure(data)
    mean = sets["mean"]
    targets = [
        target(mean.found, 0.75, ".0%"),
        target(mean.false_a_day, 0.5, "g", at_most=True),
        target(mean.open_share, 0.05, ".0%", at_most=True),
        target(mean.auc_pr, 0.37, "g"),
        target(mean.nab, 65, "g"),
        target(np.mean(mean.blamed), 0.85, ".0%"),
    ]
    return table(["Set", *HEADINGS, "Top feature is labelled"], [*_rows(sets), ["target", *targets]])


def halves(data):
    groups = {"tuning": measure(data, slice(0, None, 2)), "other": measure(data, slice(1, None, 2))}
    return table(*_grouped("Half", groups))


def modes(data):
    untimed, textbook = measure(data, timed=False), measure(data, **TEXTBOOK)
    headings, rows = _grouped("Mode", {"no time": untimed, "textbook": textbook})
    bound = target(untimed["mean"].auc_pr, textbook["mean"].auc_pr, ".3f")
    rows.insert(len(untimed), ["", "target", "", "", "", bound, "", ""])
    return table(headings, rows)


@cache
def curve(data):
    return {each: measure(data, sensitivity=each)["mean"] for each in SENSITIVITIES}


def sensitivity(data):
    return table(
        ["`sensitivity`", *HEADINGS], [[f"{each:g}", *cells(mean)] for each, mean in curve(data).items()]
    )
