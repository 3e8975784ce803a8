"""Steps from a spectrum or a sensor reading to features."""
