import ast
import subprocess
import sys
import zipfile

import pytest

from tests.commands import COUNTS, ROOT, spawn, summary

# Each part may import those before it.
ORDER = [
    "errors",
    "settings",
    "arrays",
    "bittree",
    "stream",
    "recording",
    "envs",
    "histories",
    "models",
    "search",
    "agent",
    "store",
    "runs",
    "cli",
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", [*ORDER[:-1], "report"])
def test_imports_point_one_way(part):
    paths = [*ROOT.glob(f"planjax/{part}.py"), *ROOT.glob(f"planjax/{part}/**/*.py")]
    names = {name for path in paths for name in imported(path)}
    allowed = ["errors", "store"] if part == "report" else ORDER[: ORDER.index(part)]
    assert paths
    assert {name.split(".")[1] for name in names if name.startswith("planjax.")} <= {part, *allowed}
    assert part == "runs" or not any(name.startswith(("hydra", "tqdm")) for name in names)
    if part == "search":
        assert all(".protocol." in name for name in names if name.startswith("planjax.models"))
    if part == "agent":
        of_envs = {name.split(".")[2] for name in names if name.startswith("planjax.envs")}
        assert of_envs <= {"protocol", "batch", "scales", "conformance"}


@pytest.mark.parametrize(
    "script",
    [
        "import planjax.cli, planjax.report, sys; assert 'jax' not in sys.modules",
        # With a platform that does not exist, starting a backend would fail.
        "import planjax.runs.launch, planjax.runs.explain",
    ],
)
def test_importing_starts_no_jax_backend(script, tmp_path):
    done = spawn("-c", script, command=[sys.executable], cwd=tmp_path, JAX_PLATFORMS="nowhere")
    assert done.returncode == 0, done.stderr


def test_the_wheel_runs_from_another_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("planjax-*"))) as wheel:
        wheel.extractall(site)
    script = (
        "import sys; from planjax import cli; from planjax.runs.composer import BUILT_IN;"
        "print(BUILT_IN); sys.exit(cli.main() or cli.main(['report', 'run']))"
    )
    arguments = ("-c", script, "run", *COUNTS, "out=run")
    done = spawn(*arguments, command=[sys.executable], cwd=tmp_path, PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [str(site / "planjax/conf"), "run/report/index.html"]
    assert summary(tmp_path / "run")[0]["cycles"] == 64
