"""A fitted model: its ``pipeline``, which ends in a ``readout`` and recognises its
``training_graph``, and its answers as a ``table``."""
