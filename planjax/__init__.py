"""Planning as modelling, in JAX. `__init__.pyi` lists the public names."""

import lazy_loader

# Names load on first use, so that the command line can answer without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
