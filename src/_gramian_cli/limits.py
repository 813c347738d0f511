"""The command's limits and thresholds."""

from gramian import _for_command as library

# What is refused.

#: A table's columns, and the different texts in one of them: as many as the library's moments hold.
MAX_FEATURES = MAX_LEVELS = library.MAX_FEATURES
#: The cells that a model which needs its rows in memory takes: 4 GB.
MAX_VALUES = 500_000_000
#: A cell of a text file, which is also about what is parsed at a time.
MAX_ROW_BYTES = 2**21
#: A line of several long cells.
MAX_LINE = 8 * MAX_ROW_BYTES
#: ``gramian study`` holds rows out, and sweeps on the moments.
MIN_STUDY_ROWS, MAX_STUDY_FEATURES = 10, 5_000
#: A study's pairs of an optimiser and a batch size, and its epochs at one rate over all settings.
MAX_STUDY_TRIALS, MAX_STUDY_EPOCHS = 24, 1_000_000

#: Missing text is a level of its own only with so many rows of each class.
MIN_GAPS_OF_CLASS = 3

# What is held.

#: A file of up to this many values (32 MiB) is held in memory, where every route is open.
HELD_VALUES = 2**22
#: The values in a batch of a file's rows: 4 MiB.
BATCH_VALUES = 2**19
#: One thread splits a file into cells, and it keeps no more than this many others busy.
FILE_THREADS = 4
#: A fit that leaves out more than this share of a file's rows suggests imputing.
MANY_DROPPED = 0.05
#: A sample of a file's rows has about this many values, within these bounds on its rows.
SAMPLE_VALUES, SAMPLE_ROWS = 2**19, (2_000, 25_000)
#: The polynomials that a study tries.
STUDY_DEGREE, STUDY_TERMS = 8, 300
#: Past this a forecast's steps, which are quadratic in the features, would outlast the sweeps.
STUDY_FORECAST_FEATURES = 200
