"""Proposing models, and choosing or blending them on validation."""
