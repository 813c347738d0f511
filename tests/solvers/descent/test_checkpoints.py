"""``checkpoint=``: the same call resumes an interrupted one."""

import signal
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal
from support import problem

import gramian as gm

X, y = problem()
GRID = {"batch_size": [8, None], "seed": [1, 2], "schedule": "cosine", "tol": 0}


def stopping_at(share):
    def progress(done):
        if done > share:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("data", [(X, y), (lambda: [(X[:25], y[:25]), (X[25:], y[25:])], None)])
def test_a_sweep_resumes_after_ctrl_c(data, tmp_path):
    def run(**more):
        return gm.sweep(*data, [0.01, 0.1], 40, optimizer=optax.adam, **GRID, **more)

    whole, path, seen = run(), tmp_path / "runs", []
    for share in 0.1, 0.4, 0.9:
        with pytest.raises(KeyboardInterrupt):
            run(checkpoint=path, progress=stopping_at(share))
    with pytest.raises(ValueError, match="the checkpoint of a call that has not finished"):
        gm.load(path)
    for resumed in run(checkpoint=path, progress=seen.append), gm.load(path):
        assert_array_equal(resumed.history, whole.history)
        assert_array_equal(resumed.coef, whole.coef)
    assert min(filter(None, seen)) == 0.25  # what was done is told at once, and not run again


def test_a_file_of_another_call_is_refused_and_left_as_it_was(tmp_path):
    path, given = tmp_path / "run", {"X": X, "y": y, "learning_rate": 0.1, "epochs": 3, "tol": 0}
    gm.descend(**given, checkpoint=path)
    written = path.read_bytes()
    changes = {"y": y + (np.arange(60) == 59), "epochs": 4, "lam": 0.1, "init": "mean"}
    changes |= {"schedule": optax.constant_schedule(0.5)}
    for name, value in changes.items():
        with pytest.raises(ValueError, match=f"differs in .*{'data' if name == 'y' else name}"):
            gm.descend(**given | {name: value}, checkpoint=path)
    assert path.read_bytes() == written
    gm.save(gm.ols(X, y), path)
    with pytest.raises(ValueError, match="it is a saved model"):
        gm.descend(**given, checkpoint=path)
    assert isinstance(gm.load(path), gm.LeastSquaresFit)


def test_only_train_takes_jax_arrays_to_the_host(tmp_path):
    def loss(params, batch, key):
        return ((params - batch) ** 2).mean()

    run = gm.train(loss, 0.0, jnp.arange(3.0), 0.25, 2, checkpoint=tmp_path / "run")
    assert gm.load(tmp_path / "run").params == run.params == 0.75
    with pytest.raises(ValueError, match="pass NumPy data to checkpoint it"):
        gm.descend(jnp.asarray(X), y, 0.1, 2, checkpoint=tmp_path / "other")


SCRIPT = """
import os, signal, sys
import jax, numpy as np, optax, gramian as gm

def loss(variables, batch, key):
    noise = 0 if key is None else jax.random.normal(key, ())
    mean = 0.9 * variables["stats"]["mean"] + 0.1 * batch.mean()
    value = (jax.nn.relu(variables["params"]["w"] + noise - batch - mean) ** 2).mean()
    return value, {"stats": {"mean": mean}}

def run(**more):
    init = {"params": {"w": 9.0}, "stats": {"mean": 0.0}}
    return gm.train(loss, init, np.arange(9.0), 0.1, 50, batch_size=4, optimizer=optax.adam, **more)

path, seen = sys.argv[1], []
if not os.path.exists(path):
    run(checkpoint=path, progress=lambda done: done > 0.5 and os.kill(os.getpid(), signal.SIGKILL))
resumed = run(checkpoint=path, progress=seen.append)
print(np.array_equal(resumed.history, run().history), seen[0] > 0)
"""


@pytest.mark.slow
def test_a_killed_process_is_resumed_by_another(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "run"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert subprocess.check_output(command, text=True) == "True True\n"
