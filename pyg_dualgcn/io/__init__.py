"""Tables, data sets, stored graphs and saved models."""
