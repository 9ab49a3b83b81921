"""Each story must come out right for nine seeds in ten, however fast the machine is sampled."""

import pytest

from tests.model.stories import STORIES


@pytest.mark.parametrize("step", [1, 10, 60])
@pytest.mark.parametrize("story", STORIES)
def test_story(story, step):
    assert sum(story(step, seed) for seed in range(10)) >= 9
