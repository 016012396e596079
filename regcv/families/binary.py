"""What the families for a yes/no response have in common, whatever their link."""

import numpy as np

from regcv.arrays import Floats
from regcv.families.family import Family


class Binary(Family):
    """A response of 0 or 1. The mean is the probability of a 1, and the loss is the log loss.

    The link need not be symmetric.
    """

    loss_name = "log_loss"
    loss_label = "log loss"
    measures = ("log_loss", "error_rate", "brier", "auc")
    call = "cv_logit"
    has_classes = True
    quasi_likelihood = False
    mean_range = (0.0, 1.0)
    firth_for_all_coefficients = True
    deviance_per_loss = 2.0

    def information(self, eta: Floats) -> Floats:
        # With probability F and density f this is f / (1 - F) times f / F, exact in both tails.
        no, yes = np.zeros(()), np.ones(())
        return -self.first_derivative(eta, no) * self.first_derivative(eta, yes)
