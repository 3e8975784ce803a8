from ._crop import Crop as Crop
from ._local_polynomial import check_window_fits as check_window_fits
from ._local_polynomial import local_polynomial as local_polynomial
from ._resample import Resample as Resample
from ._resample import leading_resample as leading_resample
from ._savitzky_golay import SavitzkyGolay as SavitzkyGolay
from ._snv import SNV as SNV
from ._snv import standardize_rows as standardize_rows
