"""Every limit on what is accepted, and every threshold at which a route changes."""

# What is refused.

#: Moments of this many features take 800 MB in float64. It bounds a table's columns too.
MAX_FEATURES = 10_000
#: The different texts in a column that becomes indicators: as many as moments can hold.
MAX_LEVELS = MAX_FEATURES
#: More classes than this are an id, unless they have two rows each.
FEW_CLASSES = 30
MAX_DEGREE = 1_000
#: For ``polynomial_features``. A fit takes ``MAX_FEATURES`` terms.
MAX_TERMS = 100_000
#: An expansion that is held whole, or the errors or coefficients of all candidates: 4 GB.
MAX_VALUES = 500_000_000
#: The cells of a sparse matrix that are made dense at once: 2 GB.
MAX_DENSE_CELLS = 2**28
#: The folds that are fitted one by one.
MAX_FOLDS = 10_000
#: The values in the summaries of all folds. With their merges they take 3 GB.
MAX_SUMMARY_VALUES = 2**27
#: A posterior is worked out in about ten arrays of this many entries, 400 MB each.
MAX_COVARIANCES = 50_000_000
#: The products in one sweep of a sampler, over all responses. Its chains then take minutes.
MAX_SWEEP_PRODUCTS = 2**28
#: Draws times coefficients: 2 GB.
MAX_SAMPLE = 250_000_000
#: The numbers that a sweep records, over all its runs: 800 MB.
MAX_HISTORY = 100_000_000
#: The multipliers of schedules that are evaluated at once for JAX input.
MAX_MULTIPLIERS = 200_000_000
#: A sweep's seeds, and its pairs of an optimiser and a batch size, each of which is compiled.
MAX_SEEDS, MAX_KERNELS = 1_000_000, 256
#: The rows of the batches between two entries of a history, whose order is held at once.
MAX_PERIOD_ROWS = 2**24
#: The matrices of a forecast, of which it holds a few at a time: 4,095 features of one response.
MAX_FORECAST_VALUES = 2**26
#: With batches, so many take a few minutes, and each schedule is read 40 million times.
MAX_FORECAST_EPOCHS = 100_000
#: The rows in memory that an epoch permutes, with 32-bit integers.
MAX_SHUFFLED = 2**30 - 1
#: Missing text is too rare to be a level with fewer rows than this, and under this share of them.
MIN_GAPS, MIN_GAP_SHARE = 5, 0.1

# What is held.

#: The values in a batch of coded rows: 4 MiB.
BATCH_VALUES = 2**19
#: Sparse rows in memory with up to this many values keep their pieces between passes.
KEPT_VALUES = 2**23
#: The rows and curvatures that products with a GLM's Hessian keep between passes: 1 GiB.
HELD_VALUES = 2**27
#: The held-out errors of some responses in every row, at every penalty: 128 MiB.
ROW_ERRORS = 2**24
#: The values of X in the part of a stack of problems that a CPU takes at a time.
PART_VALUES = 2**19
#: Each holds one to four hundred mapped regions, and Linux ends a process at 65,530.
MAX_EXECUTABLES = 32
#: Past this a pass is bound by memory and the interpreter, and pieces in flight only add up.
MAX_THREADS = 16

# What is compiled on the host.

#: From this many rows times columns, a pass of elementwise work gains more than compiling costs.
COMPILE_CELLS = 2**19
#: The same for the lasso's steps, in features times penalties.
COMPILE_STEPS = 2**14

# Which route is taken.

#: Up to this many products in Xᵀy, the best route to least squares costs about a millisecond.
SMALL = 2**16
#: From this many rows, a quantile gains by a fit to a sample, which sets most rows aside.
SCREENED_ROWS = 10_000
#: Up to this many rows, they are one block, and a QR factor of them costs next to nothing.
ONE_BLOCK = 2048
#: Up to this many values, the compiler may compute with a constant of a caller's ``jit``.
FOLDED = 1024
#: Up to this many JAX rows are summed in one block.
SHORT_SUM = 4096
#: Up to this variance inflation, and squared ratio of a mean to its deviation, refinement in
#: working precision reaches the last digit of a fit's size.
INFLATION = 6
#: Under this many features, a CPU sums the rows with twice their digits sooner than it refines.
WIDENED_FEATURES = 64
#: Moments whose inverse is this accurate refine in fewer passes than a QR factor costs.
REFINABLE = 1e-5
#: Moments whose inverse is this accurate also give the shortest solution, among dependent columns.
SURE_NULL = 1e-9
#: Sums whose inverse is this accurate stand in for the rows of a small problem.
SURE_INVERSE = 1e-9
#: A large problem is not read once more just to confirm the digits past these.
LARGE_TOL = 1e-13
#: Up to this many features the lasso's Newton steps alone are as quick, and their answer is exact.
FEW_FEATURES = 32
#: From this many responses, ridge's folds are scored without coefficients for each penalty.
MANY_RESPONSES = 8
#: With so few, up to this many penalties times responses are solved together, each by a matrix.
MAX_PIVOTED = 4096
#: Up to this many features, a doubtful bounded fit is solved again with a QR factor for each step.
MENDED_FEATURES = 1024
#: Up to this many features, BLAS's threads save a factorisation less than their spinning costs.
NARROW = 256
#: From this many features BLAS's own threads do as well as ours, and hold one product at a time.
BROAD = 1024
#: Up to this many features, a factor takes less time than the threads of a product go on spinning.
BRIEF_FACTOR = 2048
#: Up to this many terms, a lower degree is solved in the summaries of a higher one.
SHARED_TERMS = 400
#: From this many sparse columns or indicators, the passes that can do so leave out the zeros.
SPARSE_FEATURES = 64
#: In a product of columns, one with more than this share of its cells stored is quicker dense.
SPARSE_SHARE = 0.1
#: Rows that each store up to this many values are cross-tabulated pair by pair.
CODED_VALUES = 32
#: The sparse lasso's first working set, and the largest that Newton steps finish.
FIRST_SET, SQUARED_SET = 2048, 4096
#: Past this many rows and features, or this many wide cells, sparse ridge is solved iteratively.
DIRECT_SIDE, DIRECT_CELLS = 2048, 2**25
#: Sparse pieces whose summaries have more values than this are not worked on side by side.
SHARED_OUTPUT = 2**22

# How much ``infer`` looks at.

#: Its check of the noise takes all the rows up to this many values, or up to this many rows.
CHECKED_VALUES, CHECKED_ROWS = 2**16, 2048
#: CR2 corrects this many clusters and one for each parameter, within this many values: 256 MiB.
CORRECTED_CLUSTERS, CORRECTED_VALUES = 2048, 2**25

# How descent reads its rows.

#: Up to this many features, the extreme curvatures are exact.
EXACT_CURVATURE = 1024
#: Up to this many features, one pass for the moments stands in for the passes of Lanczos.
CHEAP_MOMENTS = 4096
#: Up to this many rows, an epoch costs less than a round trip to Python, so they stay on device.
RESIDENT_ROWS = 2048
#: Where curvature is only reported, moments are taken up to this many features or products.
REPORTED_FEATURES, REPORTED_PRODUCTS = 256, 2**28
#: The rows, and the cells, that one call of a kernel steps through.
FEED_ROWS, FEED_CELLS = 2**14, 2**19
#: The cells of a batch that stay in a core's first and second cache: 26 and 128 KiB.
CACHED_CELLS = 3328, 2**14
#: From this many runs on a core, their products outweigh reading a batch.
TILED_RUNS = 16
#: The coefficients that a core steps through a row at a time: 128 KiB.
GROUP_CELLS = 2**14
#: The periods whose ends are evaluated in one pass, and the runs that share a product there.
EVALUATED_PERIODS, EVALUATED_RUNS = 8, 64
#: From this many predictors in a block, their losses repay a call of compiled code.
COMPILE_LOSSES = 2**14
#: The iterates, and their coefficients in all, that descent on moments settles at a time.
MOMENT_STEPS, MOMENT_CELLS = 1024, 2**17
#: The cells of a stream that are mixed at a time: 32 MiB.
SHUFFLE_BUFFER = 2**22
#: The share of the least objective by which a run that is OK may exceed it, unless tol is more.
MAX_EXCESS = 5e-3
#: The features up to which Newton's method bounds the least objective, without and with a penalty.
NEWTON_BOUND, PENALIZED_BOUND = 4096, 1024
#: The parameters up to which the Hessian of a user's loss is formed.
OWN_LOSS_BOUND = 1024
#: The rows of all batches in one call of the kernel, unless one period has more.
CHUNK_ROWS = 2**18
#: The rows on which ``train`` measures a loss at a time.
EVALUATED_ROWS = 8192
#: The least time between two saves of a checkpoint, and the most of a run's time that they take.
CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 1.0, 0.02
#: A preconditioner's usual and highest rank, and the cells of a run's sketch: 32 MiB.
SKETCH_RANKS, SKETCH_CELLS = (64, 512), 2**22
#: The cells of it that an epoch reads at a rank above the usual, and that a step reads at that.
SKETCH_EPOCH_CELLS, SKETCH_STEP_CELLS = 2**28, 2**18
#: Up to this many products, a sketch is taken anew in each epoch.
CHEAP_SKETCH = 2**25
#: The Newton steps in which a preconditioned proximal step finds which coefficients rest.
FACE_STEPS = 200
#: Fewer runs than this do not repay the copy that a core takes of each batch.
RUNS_PER_THREAD = 8
#: A GLM starts on a sample of the rows where there are this many for each feature.
SAMPLED_ROWS = 2_000
#: From this many products in a GLM's Hessian, it serves for several Newton steps.
DEAR_HESSIAN = 2**24
#: A Hessian is not formed from this many features of one predictor, or coefficients of several,
#: and this many products.
UNFORMED_FEATURES, UNFORMED_COEFFICIENTS, UNFORMED_PRODUCTS = 1024, 128, 2**27
#: The products with the Hessian that one Newton step may take.
MAX_PRODUCTS = 2_000

#: ``cross_validate`` extends a grid at most so often, and until the error falls by a smaller share.
MAX_EXTENSIONS, MIN_GAIN = 10, 1e-7

# How a forecast sums the updates.

#: The most groups in an epoch, and the most updates in a group at which its schedule is read.
FORECAST_GROUPS, FORECAST_SAMPLES = 24, 16
#: A row whose curvature is this many times the mean is extreme, and makes the data heavy-tailed.
EXTREME_ROW = 40
