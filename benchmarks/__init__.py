"""Speed, memory and interval coverage. The commands are `run`, `calls`, `engines`, `large_data` and `coverage`.

Modules that run in the peer environment (see `peers`) must be valid Python 3.14, and import glmkit inside functions.
"""
