"""What a node's target is: one class for each kind, which all other code asks."""
