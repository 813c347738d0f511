"""Pure building blocks: the model, its moments, and the arithmetic under them."""
