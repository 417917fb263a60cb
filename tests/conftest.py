"""Compiling is most of the tests' time, so they share a cache and ask for little optimisation."""

import gc
import os
import sys
import tempfile

import pytest

gc.set_threshold(100_000)  # as the command line does: tracing makes many objects

os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=1"
    " --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true"  # JAX 0.12 ignores it
)

if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory(prefix="planjax-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _CACHE.name
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # accelerators round more by default


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path_factory):
    """Each test is a new user, whose list of trusted code is empty."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture
def planjax(capsys, monkeypatch, tmp_path):
    """Run the command line in this process, in an empty folder. Returns stdout and stderr."""
    from planjax.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments, status=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == status, printed.err
        assert "Traceback" not in printed.err
        return printed

    return run
