"""The steps of optimizers: their formulas, and MXNet's operators for them."""
