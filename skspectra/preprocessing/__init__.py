"""Steps from spectrum to spectrum."""
