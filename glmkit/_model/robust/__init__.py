"""Sandwich covariances: heteroskedasticity-consistent, clustered and Newey-West."""
