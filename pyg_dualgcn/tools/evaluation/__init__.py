"""All that ``train`` does: scores beside baselines, and tables and pages with ids and names."""
