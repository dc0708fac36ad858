"""Random effects and smooths: columns with a Gaussian prior, and an outer search over the prior's variances."""
