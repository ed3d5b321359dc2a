"""Files, DataFrames and graph objects as tables of text cells.

A new format is a function that returns a ``Table``, or a ``Network`` if the file holds a whole
graph, and a line in ``opening`` that names its suffix.
"""
