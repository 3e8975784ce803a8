from ._blend import Blend as Blend
from ._classes import level_is_signal as level_is_signal
from ._classifier import SpectrumClassifier as SpectrumClassifier
from ._members import KernelRidge as KernelRidge
from ._members import LinearRidge as LinearRidge
from ._members import Member as Member
