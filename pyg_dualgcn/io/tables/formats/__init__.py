"""Files, DataFrames and graph objects as tables of text cells.

A new format of tables is a function that returns a ``Table`` or a DataFrame, and an entry in
``opening.TABLE_FORMATS``. A new format of graphs is a function and an entry in ``graphs.FORMATS``.
"""
