from dataclasses import replace

import numpy as np
import pytest

from rbm_engine.core.partition.diagnostics import Evidence, diagnose

SOUND = Evidence(np.linspace(99.9, 100.1, 128), lower_bound=95, unreached_share=0.01, log_rival_mass=90)


def test_sound_evidence_is_reliable():
    result = diagnose(SOUND, SOUND)
    assert (result.reliable, result.doubts) == (True, ())
    assert 99.9 < result.interval[0] < 100 < result.interval[1] < 100.1
    assert result.effective_sample_size == pytest.approx(256, rel=0.01)


@pytest.mark.parametrize(
    ("change", "doubt", "plausible"),
    [
        ({"log_weights": np.append(np.full(127, 99.0), 104.5)}, "chains count", 100),
        ({"log_weights": SOUND.log_weights + 0.7}, "disagree", 100.7),
        ({"log_weights": SOUND.log_weights - 30, "log_rival_mass": 0}, "disagree", 100),
        ({"unreached_share": 0.5}, "Reverse runs", 100.69),
        ({"log_rival_mass": 103}, "Reverse runs", 103),
        ({"lower_bound": 105}, "certain lower bound", 105),
    ],
)
def test_each_failed_check_is_named_and_the_interval_allows_for_it(change, doubt, plausible):
    result = diagnose(SOUND, replace(SOUND, **change))
    assert not result.reliable
    assert any(doubt in sentence for sentence in result.doubts)
    assert result.interval[0] <= min(plausible, result.log_z)
    assert result.interval[1] >= max(plausible, result.log_z)
