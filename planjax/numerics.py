"""The settings of JAX under which planjax's programs are traced and compiled."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax

# They bear only on a CPU, where the second shortens compiling.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_llvm_disable_expensive_passes": True}

# `jax.jit` for a function that the host calls. It cannot be used within another.
program: Any = functools.partial(jax.jit, compiler_options=COMPILER_OPTIONS)


@contextlib.contextmanager
def standard_jax() -> Iterator[None]:
    """32-bit numbers and Threefry keys, so that a seed means the same in any process.

    It is a decorator too, and leaves the user's own settings as they were.
    """
    with jax.enable_x64(False), jax.default_prng_impl("threefry2x32"):
        yield
