"""Tables computed from a fitted Model."""
