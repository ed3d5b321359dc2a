"""``read_graph``: one graph from its edges, its nodes, and any further features and labels."""
