"""``nox`` lints, type-checks and tests. ``nox -l`` lists the other sessions."""

import sys
import tempfile
import venv
from pathlib import Path

import nox

nox.options.sessions = ["check"]

ROOT = Path(__file__).resolve().parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")["project"]
REQUIRED = sum(PROJECT["optional-dependencies"].values(), PROJECT["dependencies"])
OLDEST = [package.replace(">=", "==") for package in REQUIRED if ">=" in package]


def pytest(session: nox.Session, *arguments: str, xla_flags: str = "") -> None:
    with tempfile.TemporaryDirectory() as cache:
        env = {
            # Most of the time goes to compilation, which workers and subprocesses can share.
            "JAX_COMPILATION_CACHE_DIR": cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
            "XLA_FLAGS": f"--xla_cpu_parallel_codegen_split_count=1 {xla_flags}",
            # BLAS's threads spin while they wait, and the workers already fill the cores.
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": None,
        }
        session.run(
            "pytest", "-n", "auto", "--dist", "worksteal", *arguments, *session.posargs, env=env
        )


@nox.session
def check(session: nox.Session) -> None:
    """ruff, mypy and pytest."""
    # The tests import a small part of what is installed, and compile that themselves.
    session.install("--no-compile", "-e", ".[test]", "ruff", "mypy")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    # XLA's older code generator compiles in half the time, and the other sessions test the newer.
    # Later releases than JAX 0.10, which is the last for Python 3.11, refuse the flag.
    older = sys.version_info < (3, 12)
    pytest(session, xla_flags="--xla_cpu_use_fusion_emitters=false" if older else "")


@nox.session
def slow(session: nox.Session) -> None:
    """The tests that take too long for every run."""
    session.install("--no-compile", "-e", ".[test]")
    pytest(session, "-m", "slow")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual in build/site. A broken link or anchor is an error."""
    # The reference is read from the source, so gramian is not installed. ruff lays out signatures.
    session.install("--no-compile", "zensical>=0.1.6", "mkdocstrings-python>=2", "ruff")
    session.run("zensical", "build", "--clean", "--strict")


@nox.session
@nox.parametrize("python,pins", [("3.11", OLDEST), ("3.13", [])], ids=["oldest", "newest"])
def versions(session: nox.Session, pins: list[str]) -> None:
    """Every test, with the oldest supported and with the newest dependencies."""
    session.install("--no-compile", "-e", ".[test]", *pins)
    # Old libraries call what the new ones beneath them have deprecated.
    pytest(session, "-m", "", *(["-W", "ignore::DeprecationWarning"] if pins else []))


@nox.session
@nox.parametrize("source", ["wheel", "git"])
def install(session: nox.Session, source: str) -> None:
    """Install a wheel, or the last commit by its git URL, and run the study elsewhere."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        if source == "wheel":
            session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", str(ROOT))
            url = next(Path(folder).glob("*.whl")).as_uri()
        else:
            url = f"git+{ROOT.as_uri()}"
        session.install("--no-compile", f"gramian[cli] @ {url}")
        session.run("gramian", "study", *session.posargs)
        if not Path("gramian-study/report.html").exists():
            session.error("the study wrote no report")


@nox.session
def bench(session: nox.Session) -> None:
    """The main benchmarks, or those named after ``--``."""
    session.install("-e", ".[test]", "celer", "glum", "himalaya", "psutil", "skglm")
    env = {}
    if not session.posargs or "wide_lasso" in session.posargs:
        # adelie needs NumPy 1, which JAX does not take.
        folder = Path(session.create_tmp()).resolve() / "adelie"
        venv.create(folder, with_pip=True)
        python = str(folder / ("Scripts" if sys.platform == "win32" else "bin") / "python")
        session.run(python, "-m", "pip", "install", "--quiet", "adelie", external=True)
        env["ADELIE_PYTHON"] = python
    session.run("python", "benchmarks/run.py", *session.posargs, env=env)
