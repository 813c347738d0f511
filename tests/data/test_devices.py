import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from support import D

import gramian as gm

SCRIPT = Path(__file__).with_name("on_devices.py")


@contextlib.contextmanager
def started(*args):
    paths = [str(SCRIPT.parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(
        [sys.executable, SCRIPT, *args],
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_passed(process, processes):
    output = process.communicate(timeout=600)[0]
    assert f"passed on 4 devices of {processes} processes" in output, output


@pytest.mark.heavy
@pytest.mark.parametrize(
    "checks",
    [
        "host_rows jax_rows global_rows lanes ambient_mesh inside_shard_map",
        pytest.param("more_lanes global_glm explicit_axes_and_no_mesh", marks=pytest.mark.slow),
    ],
)
def test_virtual_devices(checks):
    with started(checks) as process:
        assert_passed(process, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "checks", ["global_rows", pytest.param("global_lanes", marks=pytest.mark.heavy)]
)
def test_two_processes_on_loopback(checks):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with started(checks, address, "0") as first, started(checks, address, "1") as second:
        assert_passed(first, 2)
        assert_passed(second, 2)


@pytest.mark.parametrize(
    ("devices", "error", "message"),
    [
        (10_000, ValueError, "but JAX has"),
        (0, ValueError, "devices is 0"),
        ("gpu", TypeError, "a count or a list"),
        ([], TypeError, "a count or a list"),
        (jax.devices()[:1] * 2, ValueError, "twice"),
    ],
)
def test_bad_devices(devices, error, message):
    with pytest.raises(error, match=message):
        gm.moments(*D, devices=devices)
