"""Each kind of model: its options, its route to a fit and its warnings."""
