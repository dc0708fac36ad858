"""The tables behind the plots of a model: dimensions, predictions, observations and diagnostics."""
