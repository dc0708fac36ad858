"""The implicit model matrix, its products, and matrix factorisations."""
