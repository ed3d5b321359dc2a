"""Help with the labelling itself: what to label next, what looks wrong, and why."""
