"""What a fit works on and aims at, gathered and checked before any training."""
