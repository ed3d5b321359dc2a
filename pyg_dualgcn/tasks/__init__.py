"""What a node's target is: one class for each kind, which all other code asks.

A metric is a row in its task's ``metrics``. A task is a file, and an entry in ``registry``.
"""
