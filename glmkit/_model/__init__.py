"""The fitted model: its options, statistics and covariance, and the function that fits it."""
