"""Families and links: the value, gradient and curvature of each row's likelihood."""
