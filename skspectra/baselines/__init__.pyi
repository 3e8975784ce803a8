from ._pls import TunedPLS as TunedPLS
from ._reference import ReferenceClassifier as ReferenceClassifier
from ._reference import reference_classifiers as reference_classifiers
