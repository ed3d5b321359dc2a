"""The kinds of model that a search can try, one to a file. ``registry`` lists them."""
