"""Graphs and features as operators. Each speed trick here has a plain formula beside it."""
