from ._co2 import CO2Features as CO2Features
from ._peaks import PeakPicker as PeakPicker
