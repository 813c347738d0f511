"""``gramian study``: its steps in order."""

from importlib import resources

from _gramian_cli.arguments import StudyArguments
from _gramian_cli.reading import check_output, read_table
from _gramian_cli.study.dataset import check_table
from _gramian_cli.study.output import print_summary, write_files
from _gramian_cli.study.plan import parse_plan
from _gramian_cli.study.run import studying
from _gramian_cli.terminal import progress

OUTPUTS = ("report.html", "results.csv", "models.csv")


def run(given: StudyArguments) -> None:
    file, out, plan = given.file, given.out, parse_plan(given)
    if file is not None and given.target is None:
        raise ValueError(f"Name the column of {file} to predict, with --target COLUMN.")
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out takes a folder, and {out} is a file.")
    path = file or str(resources.files("gramian") / "data" / "diabetes.csv")
    table = read_table(path, given.target or "progression", given)
    check_table(table)
    out.mkdir(parents=True, exist_ok=True)
    for name in OUTPUTS:
        check_output(out / name, "--out", path)
    with (
        progress("Studying") as update,
        studying(table, file, given.family, plan, update) as found,
    ):
        update("Sweeping rates and schedules, and writing the report")
        write_files(found, *(out / name for name in OUTPUTS))
    print_summary(found, out, OUTPUTS)
