import pytest

from trainer.config import Training
from trainer.training.checkpoints import LIKELIHOOD, SELF_CRITICAL, History


def epochs(*figures):
    names = "phase", "val_loss", "val_CIDEr"
    return [{"epoch": n, **dict(zip(names, f, strict=True))} for n, f in enumerate(figures, 1)]


@pytest.mark.parametrize(("cider", "kept"), [(40, 2), (60, 3)])
def test_self_critical_epochs_compete_with_the_epoch_whose_weights_were_kept(cider, kept):
    # The first epoch has the best CIDEr, but the second was chosen, by its loss.
    figures = (LIKELIHOOD, 2, 90), (LIKELIHOOD, 1, 50), (SELF_CRITICAL, 3, cider)
    training = Training(2, monitor="loss", self_critical_epochs=1)
    assert History(training, epochs(*figures[:2])).best() == 2
    assert History(training, epochs(*figures)).best() == kept
