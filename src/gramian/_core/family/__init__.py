"""The likelihoods of generalised linear models, each as its deviance in the linear predictor η.

Pickles of version 0.1 look for the families here.
"""

from gramian._core.family.amounts import Gamma, NegativeBinomial, Poisson, Tweedie
from gramian._core.family.base import Family, FamilyName
from gramian._core.family.gaussian import Gaussian
from gramian._core.family.proportions import Binomial, Multinomial, Probit

__all__ = [
    "FAMILIES",
    "Binomial",
    "Family",
    "FamilyName",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Probit",
    "Tweedie",
]

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (Gaussian, Binomial, Probit, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie)
}
