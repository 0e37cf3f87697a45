"""Classify samples, and complete matrices, when much of the data is missing."""

from ._classifiers.base import predict, predict_proba
from ._classifiers.blend.fitting import fit
from ._classifiers.blend.model import Model
from ._classifiers.explanation import explain
from ._classifiers.mcda import MCDAModel, fit_mcda
from ._classifiers.ppca import PPCAModel, fit_ppca
from ._classifiers.rnsc.diagnosis import Diagnosis, diagnose
from ._classifiers.rnsc.model import RNSCModel, fit_rnsc, residuals
from ._completion.completion import Completion, complete, impute
from ._covariance import covariance
from ._storage.files import load, save
from ._warnings import ConvergenceWarning, EmptyColumnWarning, OutlierWarning

__version__ = "0.1.0"

__all__ = [
    "Completion",
    "ConvergenceWarning",
    "Diagnosis",
    "EmptyColumnWarning",
    "MCDAModel",
    "Model",
    "OutlierWarning",
    "PPCAModel",
    "RNSCModel",
    "complete",
    "covariance",
    "diagnose",
    "explain",
    "fit",
    "fit_mcda",
    "fit_ppca",
    "fit_rnsc",
    "impute",
    "load",
    "predict",
    "predict_proba",
    "residuals",
    "save",
]
