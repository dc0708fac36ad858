"""Drawing. The numbers come from `_plotting.data`, `_inference` and `_pca`."""
