"""The families by the name that a call gives them. A new family is listed here."""

from regcv.families.binomial import Binomial
from regcv.families.family import Family
from regcv.families.gamma import Gamma
from regcv.families.gaussian import GAUSSIAN
from regcv.families.logit import Logit
from regcv.families.poisson import Poisson
from regcv.families.probit import Probit

FAMILIES: dict[str, Family] = {
    "gaussian": GAUSSIAN,
    "logit": Logit(),
    "probit": Probit(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "binomial": Binomial(),
}

LINKS = {name: family for name, family in FAMILIES.items() if family.call == "cv_logit"}
GLM_FAMILIES = {name: family for name, family in FAMILIES.items() if family.call == "cv_glm"}
