"""What the rest is built on, none of it public.

``ops`` has graphs and features as operators, with every speed trick, and ``kernels`` their
compiled loops. The modules beside them check arguments, write files and join ranks.
"""
