"""Simulators and public data sets. Each returns a `Bunch` with `data`, `target` and `groups`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
