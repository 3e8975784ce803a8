"""The classifiers that the papers compare against."""

from skspectra.baselines._reference import ReferenceClassifier, reference_classifiers

__all__ = ["ReferenceClassifier", "reference_classifiers"]
