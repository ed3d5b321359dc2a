"""Graphs and features as sparse operators. Every speed trick of the package lives here."""
