from _gramian_cli.tables import table
from _gramian_cli.tables.meaning import Wanted
from _gramian_cli.tables.options import ReadOptions


def open_table(path, target, options=None, copy=True, **wanted):
    return table.open_table(path, Wanted(target, **wanted), options or ReadOptions(), copy=copy)
