"""Decision trees for large tables, grown level by level with JAX."""

import lazy_loader

from jaxtree.runtime import forks

forks.watch()

# The names are listed in __init__.pyi and imported on first use, so that `jaxtree --help` never waits for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
