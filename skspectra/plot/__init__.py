"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from skspectra.plot._curves import plot_compensation, plot_search_curve, plot_training_curve
from skspectra.plot._maps import plot_co2_features, plot_embedding
from skspectra.plot._scores import plot_scores
from skspectra.plot._spectra import plot_band_importance, plot_matches, plot_peaks, plot_spectra

__all__ = [
    "plot_band_importance",
    "plot_co2_features",
    "plot_compensation",
    "plot_embedding",
    "plot_matches",
    "plot_peaks",
    "plot_scores",
    "plot_search_curve",
    "plot_spectra",
    "plot_training_curve",
]
