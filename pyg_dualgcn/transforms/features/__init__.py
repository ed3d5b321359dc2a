"""Scaling node features: ``scaling`` applies it, and ``fitting`` chooses it from the data."""
