"""Accuracy on labelled public data, beside the peers and textbook mode: see docs/accuracy.md."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pysad.models import RSHash
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from benchmarks.harness import show, show_target
from stream_maha import MahalanobisDetector

TEXTBOOK = {"cutoff": "chi2", "half_life": None, "robust": False}
SKAB = {"lags": 3, "smoothing": 0.05, "robust": False}  # the rows that it learns from are known to be normal
SKAB_FALSE_ALARMS = 0.135


def stretches(flags):
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def report(what, figure, unit, **target):
    (partial(show_target, **target) if target else show)(what, figure, unit)


def services(folder):
    def read(part, file):
        return np.loadtxt(folder / part / file.name, delimiter=",")

    files = sorted((folder / "test").iterdir())
    data = [
        (np.vstack([read("train", file), read("test", file)]), read("test_label", file) > 0) for file in files
    ]
    for name, options, most in (
        ("defaults", {}, 1),
        ("daily season", {"season": ["1d"], "time": "time"}, 0.5),
        ("textbook", TEXTBOOK, None),
    ):
        false_alarms, found = [], []
        for rows, labels in data:
            frame = pd.DataFrame(rows)
            frame = frame.assign(time=300.0 * frame.index) if "time" in options else frame
            flagged = MahalanobisDetector(**options).process_many(frame).anomaly[-len(labels) :]
            false_alarms.append(flagged[~labels].mean())
            found += [flagged[start:end].any() for start, end in stretches(labels)]
        rate, share = ({"at_most": most}, {"at_least": 80}) if most else ({}, {})
        report(f"services, {name}: normal rows flagged", 100 * np.mean(false_alarms), "%", **rate)
        report(
            f"services, {name}: {sum(found)} of {len(found)} incidents", 100 * np.mean(found), "%", **share
        )


def river_scores(detector, rows):
    model, scores = preprocessing.MinMaxScaler() | detector(seed=42), []
    for row in rows.tolist():
        scores.append(model.score_one(x := dict(enumerate(row))))
        model.learn_one(x)
    return np.array(scores)


def rs_hash_scores(rows):
    np.random.seed(42)
    model, scores = RSHash(rows.min(0), rows.max(0)), [0.0]  # it is told the range of the whole set
    model.fit_partial(rows[0])
    for row in rows[1:]:
        scores.append(model.score_partial(row))
        model.fit_partial(row)
    return np.array(scores, float)


def tabular(folder, with_peers):
    data = {}
    for file in sorted(folder.glob("*.npz")):
        arrays = np.load(file)
        chosen = np.random.default_rng(0).permutation(len(arrays["y"]))[:10_000]
        data[file.stem] = arrays["X"][chosen].astype(float), arrays["y"][chosen][500:] > 0
    for name, options in (("defaults", {}), ("textbook", TEXTBOOK)):
        figures = {}
        for title, (rows, labels) in data.items():
            verdicts = MahalanobisDetector(**options).process_many(rows)
            flagged, area = verdicts.anomaly[500:], roc_auc_score(labels, verdicts.distance_squared[500:])
            figures[title] = area, 100 * flagged[~labels].mean(), 100 * flagged[labels].mean()
        areas, false_alarms, recalls = np.transpose(list(figures.values()))
        shuttle = next((each for title, each in figures.items() if "shuttle" in title), [np.nan] * 3)
        for what, figure, unit, target in (
            ("mean ROC AUC", areas.mean(), "", {"at_least": 0.8}),
            ("median of normal rows flagged", np.median(false_alarms), "%", {"at_most": 0.5}),
            ("mean recall", recalls.mean(), "%", {}),
            ("Shuttle, recall", shuttle[2], "%", {"at_least": 80}),
            ("Shuttle, normal rows flagged", shuttle[1], "%", {"at_most": 1}),
        ):
            report(f"tabular, {name}: {what}", figure, unit, **({} if options else target))
    peers = {
        "river HalfSpaceTrees": partial(river_scores, anomaly.HalfSpaceTrees),
        "river LODA": partial(river_scores, anomaly.LODA),
        "PySAD RSHash": rs_hash_scores,
    }
    for name, scores in peers.items() if with_peers else ():
        areas = [roc_auc_score(labels, scores(rows)[500:]) for rows, labels in data.values()]
        show(f"tabular, {name}: mean ROC AUC", np.mean(areas), "")


def skab(folder):
    frames = [pd.read_csv(file, sep=";") for file in sorted(folder.glob("*/[0-9]*.csv"))]
    labels = np.concatenate([frame["anomaly"][400:] > 0 for frame in frames])
    files = np.repeat(range(len(frames)), [len(frame) - 400 for frame in frames])

    def cutoff_from(distances, chosen):
        return np.quantile(distances[chosen & ~labels], 1 - SKAB_FALSE_ALARMS, method="higher")

    for name, options in (
        ("lags and smoothing", SKAB),
        ("those and robust", {**SKAB, "robust": True}),
        ("textbook", TEXTBOOK),
    ):
        parts, own_cutoffs = [], []
        for frame in frames:
            detector, sensors = MahalanobisDetector(**options), frame.iloc[:, 1:9]
            own_cutoffs.append(detector.process_many(sensors[:400]).cutoff[-1])
            parts.append(detector.score_many(sensors[400:]))
        distances = np.concatenate(parts)
        pooled = cutoff_from(distances, files >= 0)
        held_out = np.array([cutoff_from(distances, files != file) for file in range(len(frames))])
        for how, cutoff in (
            (f"cutoff {pooled:.1f}", pooled),
            ("cutoff from the other files", held_out[files]),
            ("its own cutoff", np.array(own_cutoffs)[files]),
        ):
            flagged = distances > cutoff
            f1 = 2 * (flagged & labels).sum() / (flagged.sum() + labels.sum())
            target = {"at_least": 0.8} if options is SKAB and cutoff is pooled else {}
            report(f"SKAB, {name}, {how}: F1 at {flagged[~labels].mean():.1%} false", f1, "", **target)


def series(folder, file, name, options, found, false):
    frame = pd.read_csv(folder / f"{file}.csv", parse_dates=["timestamp"])
    windows = json.loads((folder / "combined_windows.json").read_text())[f"realKnownCause/{file}.csv"]
    verdicts = MahalanobisDetector(time="timestamp", **options).process_many(frame)
    inside = np.array([frame["timestamp"].between(*window) for window in windows]) & verdicts.anomaly
    incidents = np.zeros(len(frame), bool)
    for notice in verdicts.notices:
        incidents[notice.row :] = notice.reason is None
    hits = np.array([inside[:, start:end].any(1) for start, end in stretches(incidents)], bool)
    hits = hits.reshape(-1, len(windows))
    title = f"{file[:19]}, {name}"
    report(f"{title}: windows with an incident, of {len(windows)}", hits.any(0).sum(), "", **found)
    report(f"{title}: false incidents", (~hits.any(1)).sum(), "", **false)


def nab(folder):
    seasons = {"season": ["1d", "7d"]}
    series(folder, "nyc_taxi", "seasons", seasons, {"at_least": 4}, {"at_most": 5})
    for name, options in (("defaults", {}), ("one lag", {"lags": 1}), ("textbook", TEXTBOOK)):
        series(folder, "machine_temperature_system_failure", name, options, {}, {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds services/, tabular/, skab/ and nab/")
    parser.add_argument("--no-peers", action="store_true", help="they take nearly all of the time")
    arguments = parser.parse_args()
    suites = {
        "services": services,
        "tabular": partial(tabular, with_peers=not arguments.no_peers),
        "skab": skab,
        "nab": nab,
    }
    for subfolder, suite in suites.items():
        if (arguments.data / subfolder).is_dir():
            suite(arguments.data / subfolder)
        else:
            print(f"Not run: there is no folder {arguments.data / subfolder}. See docs/accuracy.md.")
