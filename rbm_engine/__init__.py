"""Restricted Boltzmann machines and deep belief nets. `__init__.pyi` lists the names to import from here.

Each name is loaded when it is first used, so that the command line can start without NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
