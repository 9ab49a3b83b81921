"""Independent events: the tabular sets, and SKAB, whose published protocol counts rows."""

from functools import partial

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy.protocol import TEXTBOOK, rank_rows
from benchmarks.accuracy.tables import table, target
from stream_maha import MahalanobisDetector

ROWS, UNJUDGED = 10_000, 500
SKAB = {"lags": 3, "smoothing": 0.05, "robust": False}  # the rows that it learns from are known to be normal
SKAB_FALSE_ALARMS = 0.135


def shuffled(rows, labels):
    chosen = np.random.default_rng(0).permutation(len(labels))[:ROWS]
    return rows[chosen].astype(float), labels[chosen] > 0


def judge(rows, labels, **options):
    verdicts = MahalanobisDetector(**options).process_many(rows)
    return rank_rows(verdicts.distance_squared[UNJUDGED:], verdicts.anomaly[UNJUDGED:], labels[UNJUDGED:])


def _files(folder, pattern):
    if not (files := sorted(folder.glob(pattern))):
        raise FileNotFoundError(f"There is no {pattern} in {folder}.")
    return files


def _tabular_sets(data):
    arrays = {file.stem: np.load(file) for file in _files(data / "tabular", "*.npz")}
    return {name: shuffled(each["X"], each["y"]) for name, each in arrays.items()}


def tabular(data):
    sets, figures = _tabular_sets(data), {}
    for name, options in (
        ("defaults", {}),
        ("`independent=True`", {"independent": True}),
        ("`robust=False`", {"robust": False}),
        ('`cutoff="chi2"`', {"cutoff": "chi2"}),
        ("textbook mode", TEXTBOOK),
    ):
        results = {title: judge(*each, **options) for title, each in sets.items()}
        areas, flagged, recalls = np.transpose(list(results.values()))
        _, shuttle_flagged, shuttle_recall = results["32_shuttle"]
        figures[name] = areas.mean(), np.median(flagged), recalls.mean(), shuttle_recall, shuttle_flagged
    specs, (area, _, _, recall, flagged) = (".3f", ".2%", ".0%", ".0%", ".2%"), figures["defaults"]
    targets = target(area, 0.79, "g"), "", "", target(recall, 0.8, ".0%"), target(flagged, 0.01, ".0%", True)
    return table(
        [
            "Settings",
            "ROC AUC, mean",
            "Flagged, median",
            "Recall, mean",
            "Shuttle: recall",
            "Shuttle: flagged",
        ],
        [*([name, *map(format, each, specs)] for name, each in figures.items()), ["target", *targets]],
    )


def _river_scores(detector, rows):
    model, scores = preprocessing.MinMaxScaler() | detector(seed=42), []
    for row in rows.tolist():
        scores.append(model.score_one(x := dict(enumerate(row))))
        model.learn_one(x)
    return np.array(scores)


def _rs_hash_scores(rows):
    from pysad.models import RSHash  # the tests do without it

    np.random.seed(42)
    model, scores = RSHash(rows.min(0), rows.max(0)), [0.0]
    model.fit_partial(rows[0])
    for row in rows[1:]:
        scores.append(model.score_partial(row))
        model.fit_partial(row)
    return np.array(scores, float)


def peers(data):
    sets, lines = _tabular_sets(data).values(), []
    for name, scores in {
        "PySAD RSHash, told each set's range": _rs_hash_scores,
        r"river `MinMaxScaler \| LODA`": partial(_river_scores, anomaly.LODA),
        r"river `MinMaxScaler \| HalfSpaceTrees`": partial(_river_scores, anomaly.HalfSpaceTrees),
    }.items():
        areas = [roc_auc_score(labels[UNJUDGED:], scores(rows)[UNJUDGED:]) for rows, labels in sets]
        lines.append([name, f"{np.mean(areas):.3f}"])
    return table(["Detector", "ROC AUC, mean"], lines)


def skab(data):
    frames = [pd.read_csv(file, sep=";") for file in _files(data / "skab", "*/[0-9]*.csv")]
    labels = np.concatenate([frame["anomaly"][400:] > 0 for frame in frames])
    files = np.repeat(range(len(frames)), [len(frame) - 400 for frame in frames])

    def cutoff_from(distances, chosen):
        return np.quantile(distances[chosen & ~labels], 1 - SKAB_FALSE_ALARMS, method="higher")

    def f1(flagged):
        score = 2 * (flagged & labels).sum() / (flagged.sum() + labels.sum())
        return f"{score:.3f} at {flagged[~labels].mean():.1%}"

    lines = []
    for name, options in (
        ("`lags=3, smoothing=0.05, robust=False`", SKAB),
        ("the same with `robust=True`", {**SKAB, "robust": True}),
        ("textbook mode", TEXTBOOK),
    ):
        parts, own_cutoffs = [], []
        for frame in frames:
            detector, sensors = MahalanobisDetector(independent=True, **options), frame.iloc[:, 1:9]
            own_cutoffs.append(detector.process_many(sensors[:400]).cutoff[-1])
            parts.append(detector.score_many(sensors[400:]))
        distances = np.concatenate(parts)
        held_out = np.array([cutoff_from(distances, files != file) for file in range(len(frames))])
        cutoffs = cutoff_from(distances, files >= 0), held_out[files], np.array(own_cutoffs)[files]
        lines.append([name, *(f1(distances > cutoff) for cutoff in cutoffs)])
    return table(
        ["Settings", "One cutoff for all runs", "The cutoff from the other runs", "Its own cutoff"], lines
    )
