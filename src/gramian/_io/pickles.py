"""The names under which released versions pickled classes that have since moved."""

import sys

from gramian._results import inference
from gramian._solvers import bayes
from gramian._solvers.bayes import observed, posterior

sys.modules["gramian._solvers.observed"] = observed
vars(bayes)["Prior"] = posterior.Prior
vars(inference)["Band"] = inference.PredictionCovariance
