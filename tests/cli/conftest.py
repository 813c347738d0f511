import numpy as np
import pandas as pd
import pytest
from support import problem
from typer.testing import CliRunner

from _gramian_cli.app import app


@pytest.fixture
def gramian(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder, and expect the exit ``status``."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        # With these set, the command leaves JAX's configuration alone.
        env = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def table(gramian):
    """A frame of four features and the target y, which is also the file table.csv."""
    X, y = problem()
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "town": np.where(X[:, 2] > 0, "York", "Bath")}
    )
    frame.loc[50:, "town"] = "Ayr"
    frame = frame.assign(y=y)
    frame.to_csv("table.csv", index=False)
    return frame
