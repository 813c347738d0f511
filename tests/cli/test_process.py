"""The command as a process: help, signals, pipes and terminals."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import _gramian_cli
import gramian as gm

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@contextlib.contextmanager
def started(*arguments, before="", cache="", **streams):
    """``before`` is Python to run ahead of the command."""
    command = [sys.executable, "-c", f"{before}\nfrom _gramian_cli import main; main()", *arguments]
    env = os.environ | {"TERM": "xterm", "JAX_COMPILATION_CACHE_DIR": cache}
    env.pop("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", None)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    # A child would inherit an ignored SIGINT, as the tests have when they run in the background.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, env=env, text=True, **streams) as process:
        signal.signal(signal.SIGINT, handler)
        try:
            yield process
        finally:
            process.kill()


def test_help_and_version(gramian):
    assert re.fullmatch(r"gramian \d\S+\n", gramian("--version").stdout)
    assert all(command in gramian("--help").stdout for command in ("fit", "predict", "study"))
    assert "elastic-net" in gramian("fit", "--help").stdout
    assert "Traceback" not in gramian("fit", "table.csv", "--model", "forest", status=2).stderr


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SystemExit, match=r"needs pyarrow: pip install .*\[cli\]"):
        _gramian_cli.main()


@pytest.fixture
def long_prediction(table):
    gm.save(gm.ridge(table, "y", 0.1), "model")
    Path("new.csv").write_text("a,b,town\n" + "1,2,York\n" * 500_000)
    return "predict", "model", "new.csv"


@posix
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_an_interrupted_run_keeps_the_earlier_output(long_prediction, number):
    Path("out.csv").write_text("earlier")
    with started(*long_prediction, "--out", "out.csv") as process:
        while process.poll() is None and not any(
            draft.stat().st_size > len("prediction\n") for draft in Path().glob(".*.out.csv")
        ):
            time.sleep(0.005)
        process.send_signal(number)
        assert process.communicate() == ("", "")
    assert process.returncode == 130
    assert [path.read_text() for path in Path().glob("*out.csv")] == ["earlier"]


@posix
@pytest.mark.slow
def test_a_closed_pipe_is_not_an_error_message(long_prediction):
    with started(*long_prediction) as process:
        assert process.stdout.readline() == "prediction\n"
        process.stdout.close()
        assert process.stderr.read() == ""


@posix
@pytest.mark.slow
def test_progress_goes_to_a_terminal(long_prediction):
    screen, terminal = os.openpty()
    shown = b""
    with started(*long_prediction, "--out", "out.csv", stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while part := os.read(screen, 4096):
                shown += part
        assert process.wait() == 0
    os.close(screen)
    assert re.search(rb"Predicting new.csv: [\d,]+ rows", shown)


@pytest.mark.parametrize(
    "arguments", ["--help", "--version", "study --help", "fit table.csv --traget y", "fti"]
)
def test_help_and_mistyped_options_load_no_library(arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    with started(*arguments.split(), before=report) as process:
        loaded = set(process.communicate()[0].splitlines()[-1].split())
    assert "typer" in loaded
    assert not loaded & {"gramian", "jax", "numpy", "pyarrow", "matplotlib"}


#: Ctrl-C at an audit event, in code that drops the exception as a finaliser or an extension does.
INTERRUPT = """
import signal, sys, time
class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
def swallowed():
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        pass
def hook(event, arguments, pending=[{how}]):
    if pending and event == {event!r} and str(arguments[0]).endswith({name!r}):
        pending.pop()()
        for _ in range(500):
            time.sleep(0.01)
sys.addaudithook(hook)
"""


@posix
@pytest.mark.parametrize(
    ("how", "event", "name"),
    [
        ("swallowed", "import", "typer"),
        ("Finalised", "import", "jaxlib"),
        ("swallowed", "open", "table.csv"),
        ("Finalised", "open", ".model"),
    ],
)
def test_an_interrupt_is_never_lost_and_saves_nothing(table, how, event, name):
    Path("model").write_text("earlier")
    before = INTERRUPT.format(how=how, event=event, name=name)
    with started("fit", "table.csv", "--target", "y", "--save", "model", before=before) as process:
        assert process.communicate() == ("", "")
    assert process.returncode == 130
    assert [path.read_text() for path in Path().glob("*model")] == ["earlier"]


@pytest.mark.slow
def test_a_named_cache_is_used_and_a_damaged_entry_only_warns(table):
    def fit():
        with started("fit", "table.csv", "--target", "y", "--model", "gd", cache="kept") as process:
            return process.communicate()

    first, _ = fit()
    entries = list(Path("kept").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(b"cut short")
    again, told = fit()
    assert again == first
    assert "compilation cache" in told
