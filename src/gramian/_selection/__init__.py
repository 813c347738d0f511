"""Pure pieces of model selection: fitting and scoring candidates on folds."""
