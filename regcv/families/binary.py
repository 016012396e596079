"""What the families for a yes/no response have in common, whatever their link."""

import numpy as np

from regcv.arrays import Floats
from regcv.families.family import Family


class Binary(Family):
    """A response of 0 or 1. The mean is the probability of a 1, and the loss is the log loss."""

    loss_name = "log_loss"
    loss_label = "log loss"
    measures = ("log_loss", "error_rate", "brier", "auc")
    has_classes = True

    def information(self, eta: Floats) -> Floats:
        if_no, if_yes = (self.derivatives(eta, np.full(eta.shape, y))[1] for y in (0.0, 1.0))
        return if_no + self.mean(eta) * (if_yes - if_no)

    def baseline_predictor(self, mean: Floats, rows: Floats) -> Floats:
        tiny = np.finfo(float).eps
        return self.link(np.clip(mean, tiny, 1 - tiny))
