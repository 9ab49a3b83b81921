"""How near clean Gaussian events come to a page: the figures behind the calculation in docs/deploy.md."""

import argparse
import re
from pathlib import Path

import numpy as np

from benchmarks.harness import show, show_target
from stream_maha.model.bank import Bank
from stream_maha.model.options import Options
from stream_maha.pipeline.settings import Settings
from stream_maha.service.worst_incidents import surprise

RULES = (Path(__file__).parents[1] / "deploy/prometheus/rules.yaml").read_text()
PAGING_SURPRISE = int(re.search(r"incident_surprise\S* >= (\d+)", RULES)[1])
BATCH = 100_000

# Features, events in each model's life (None: 100 models live for the whole run), options.
STREAMS = {
    "8 features": (8, None, {}),
    "8 features, models under 200 events old": (8, 200, {}),
    "2 features, models under 200 events old": (2, 200, {}),
    "8 features, alpha 0.01": (8, None, {"alpha": 0.01}),
    "8 features, smoothing 0.2": (8, None, {"smoothing": 0.2}),
}


def bound(level: float, alpha: float = 0.001) -> float:
    """The most incidents, for each clean event, that may reach this surprise."""
    return 10.0**-level / (1 - (20 * alpha) ** 0.5) ** 2


def run(events: int, features: int, life: int | None, options: dict[str, float]) -> tuple[int, np.ndarray]:
    """How many events were scored, and the surprise of each incident that closed."""
    settings = Settings(Options([f"x{n}" for n in range(features)], **options))
    random, bank = np.random.default_rng(0), Bank(settings.options)
    models = BATCH // life if life else 100
    slots, fresh = np.arange(BATCH) % models, np.arange(BATCH) < (models if life else 0)
    scored, p_values, surprises = 0, {}, []
    for _ in range(events // BATCH):
        verdicts = bank.process(random.standard_normal((BATCH, features)), slots=slots, fresh=fresh)
        scored += int(verdicts.scored.sum())
        for notice in verdicts.notices:
            if notice.reason:
                surprises.append(surprise(p_values.pop(notice.slot), notice.anomalies, settings))
            else:
                p_values[notice.slot] = min(p_values.get(notice.slot, 1), *verdicts.p_value_at([notice.row]))
    return scored, np.array(surprises)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=float, default=1e8, help="for each stream")
    events = int(parser.parse_args().events)
    for name, (features, life, options) in STREAMS.items():
        scored, surprises = run(events, features, life, options)
        print(f"{name}: {scored:,} events scored, {len(surprises):,} incidents")
        for level in range(6, 11):
            allowed = scored * bound(level, options.get("alpha", 0.001))
            show(
                f"  surprise {level} or more; the bound expects {allowed:.1f}", (surprises >= level).sum(), ""
            )
        show_target("  largest surprise", surprises.max(initial=0), "", at_most=PAGING_SURPRISE)
