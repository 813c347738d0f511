"""What code runs on: JAX, traced or compiled from the host, or plain NumPy.

Solvers use ``xp`` for arrays and ``backend`` for control flow. Both stand for the backend that is
in force in the calling thread.
"""

from gramian._core.backend.current import backend, compiling, using, xp
from gramian._core.backend.eager import COMPILED, NUMPY
from gramian._core.backend.kernel import compiled, compiles, custom_jvp, kernel, run
from gramian._core.backend.traced import Backend

__all__ = [
    "COMPILED",
    "NUMPY",
    "Backend",
    "backend",
    "compiled",
    "compiles",
    "compiling",
    "custom_jvp",
    "kernel",
    "run",
    "using",
    "xp",
]
