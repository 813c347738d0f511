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

import gramian as gm
from gramian import _cli
from gramian._cli.process import _repeat_interrupt

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


@contextlib.contextmanager
def started(*arguments, **streams):
    command = [sys.executable, "-c", "from gramian._cli import main; main()", *arguments]
    env = {"XDG_CACHE_HOME": os.getcwd()} | os.environ | {"TERM": "xterm"}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    # A child would inherit an ignored SIGINT, as the tests have when they run in the background.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, env=env, text=True, **streams) as process:
        signal.signal(signal.SIGINT, before)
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
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(SystemExit, match=r"needs duckdb: pip install .*\[cli\]"):
        _cli.main()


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


@pytest.fixture
def _signals_of_a_background_job():
    handlers = {signal.SIGINT: signal.SIG_IGN, signal.SIGTERM: signal.default_int_handler}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("_signals_of_a_background_job")
def test_an_interrupt_inside_a_finaliser_is_not_lost(monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work():
        Interrupted()
        for _ in range(6000):
            time.sleep(0.01)

    monkeypatch.setattr(sys, "unraisablehook", _repeat_interrupt)
    with pytest.raises(KeyboardInterrupt):
        work()
