"""Files of every released format must open, and mean what they meant."""

import json

import pytest

from stream_maha import MahalanobisDetector
from stream_maha.connectors.kafka.member import Commit
from stream_maha.pipeline.partition import Partition
from stream_maha.service.claims import Mark
from stream_maha.service.config import Config
from stream_maha.state.archive import VERSION
from tests.formats.write import FOLDER, go_on


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_saved_states_open_and_go_on(version):
    folder = FOLDER / str(version)
    case = json.loads((folder / "case.json").read_text())
    detector = MahalanobisDetector.load(folder / "detector.model")
    settings = Config(**case["config"]).settings()
    partition = Partition.restore((folder / "partition.snapshot").read_bytes(), settings, "events", 0)
    commit = Commit(*case["commit"])
    assert (partition.next_offset, Mark.of_snapshot(partition)) == (commit.offset, Mark.of_commit(commit))
    assert partition.entity_names.texts() == ["pümp-0", "pümp-1"]
    [incident] = partition.open_incidents

    actual = go_on(detector, partition, case["next"])
    assert actual["resolved"] == case["expected"].pop("resolved") == [incident.alert.incident_id]
    for name, values in case["expected"].items():
        assert actual[name] == pytest.approx(values, rel=1e-6) and all(values), name
