"""Which measures and sections suit a model.

This is the only file of `regcv.report` that asks what kind of model it has. A new link needs no
change here. A family with a new loss needs a line in `_BY_LOSS`.
"""

from regcv.model.method import Tuning
from regcv.report.sections.choice import ChoiceAlongPath, ChoiceInEachSplit, PenaltyOptions
from regcv.report.sections.classes import Classes
from regcv.report.sections.coefficients import AbsorbedEffects, Stability, Terms
from regcv.report.sections.error import PredictionError, Predictions
from regcv.report.sections.forecasts import Forecasts
from regcv.report.sections.overfitting import Overfitting
from regcv.report.sections.section import Section
from regcv.report.sections.splits import ErrorBySplit, Scheme
from regcv.report.subject import Measures, Subject
from regcv.results import Result, validation_of
from regcv.validate.selection import ChosenInEachSplit

_BY_LOSS = {
    "mse": Measures(
        loss="mean squared error",
        quoted="an RMSE",
        root=True,
        explained="R-squared",
        columns={},
        costly_columns={"MAE": "mae"},
        others={"median absolute error": "median_ae", "usual SE of the MSE": "se"},
    ),
    "log_loss": Measures(
        loss="log loss",
        quoted="a log loss",
        root=False,
        explained="",
        columns={"Error rate": "error_rate", "Brier": "brier", "AUC": "auc"},
        costly_columns={},
        others={"usual SE of the log loss": "se"},
    ),
    "deviance": Measures(
        loss="mean deviance",
        quoted="a deviance",
        root=False,
        explained="Share explained",
        columns={},
        costly_columns={"RMSE": "rmse", "MAE": "mae"},
        others={"usual SE of the deviance": "se"},
        title="Cross-validated {} regression",
    ),
}


def subject_of(result: Result) -> Subject:
    validation = validation_of(result)
    nested = isinstance(validation.selection, ChosenInEachSplit)
    return Subject(result, _BY_LOSS[validation.run.family.loss_name], nested)


def sections_of(subject: Subject) -> list[Section]:
    """The sections that apply to a model, in the order of a report."""
    family, selection = subject.run.family, subject.selection
    as_given = subject.job.method.tuning is None
    applies = {
        PredictionError: True,
        AbsorbedEffects: bool(subject.data.absorber),
        Forecasts: subject.run.splits.kind == "rolling",
        Classes: family.has_classes,
        Predictions: not family.has_classes,
        Overfitting: as_given and family.least_squares and subject.data.q > 0,
        PenaltyOptions: isinstance(subject.job.method.tuning, Tuning),
        ChoiceAlongPath: selection.axis is not None,
        ChoiceInEachSplit: not as_given,
        ErrorBySplit: True,
        Stability: True,
        Terms: as_given,
        Scheme: True,
    }
    return [section(subject) for section, wanted in applies.items() if wanted]
