"""The plots of a PCA."""
