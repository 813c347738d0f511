import re
from pathlib import Path

from mypy import api

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_a_type_checker_finds_the_mistakes_and_nothing_else(monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(PROGRAM.parents[2] / "src"))
    report, _, _ = api.run([str(PROGRAM), "--follow-imports=silent"])
    found = {int(line) for line in re.findall(r"typed_program.py:(\d+): error", report)}
    lines = PROGRAM.read_text("utf-8").splitlines()
    assert found == {i for i, line in enumerate(lines, 1) if line.endswith("# wrong")}, report
