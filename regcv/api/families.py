"""The families by the name that a call gives them. A new family is listed here."""

from regcv.families.family import Family
from regcv.families.gaussian import GAUSSIAN
from regcv.families.logit import Logit
from regcv.families.probit import Probit

FAMILIES: dict[str, Family] = {
    "gaussian": GAUSSIAN,
    "logit": Logit(),
    "probit": Probit(),
}

LINKS = {name: family for name, family in FAMILIES.items() if family.has_classes}
