from ._read import Reading as Reading
from ._read import read_data as read_data
from ._read import read_spectra as read_spectra
from ._writing import as_csv as as_csv
from ._writing import write_atomically as write_atomically
from .tables._headings import matching_name as matching_name
