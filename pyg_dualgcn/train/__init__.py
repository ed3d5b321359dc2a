"""From the arguments of ``fit`` to its result."""
