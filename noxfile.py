"""``nox`` lints, type-checks and tests. ``nox -l`` lists the other sessions."""

import nox

nox.options.sessions = ["check"]


@nox.session
def check(session: nox.Session) -> None:
    """ruff, mypy and pytest."""
    session.install("-e", ".[test]", "ruff", "mypy")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("pytest", "-n", "auto", *session.posargs)
