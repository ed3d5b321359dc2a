"""Tables that refer to each other, as a typed graph."""
