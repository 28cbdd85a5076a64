from hypothesis import given
from hypothesis import strategies as st

from rbm_engine.training.supervised.learner import BestEpoch


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), min_size=1), st.booleans())
def test_the_running_best_epoch_is_the_one_that_the_whole_history_gives(scores, allow_for_noise):
    epochs = BestEpoch(allow_for_noise)
    for loss, noise in scores:
        epochs.add({"validation_loss": loss, "validation_loss_noise": noise})
    losses = [loss for loss, _ in scores]
    near = [epoch for epoch, (loss, noise) in enumerate(scores, 1) if loss - noise <= min(losses)]
    assert epochs.best == (near[-1] if allow_for_noise else losses.index(min(losses)) + 1)
    assert epochs.count == len(scores)
