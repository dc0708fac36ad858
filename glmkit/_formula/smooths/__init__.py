"""The `s()` term: its arguments, spline bases, constraints and penalties."""
