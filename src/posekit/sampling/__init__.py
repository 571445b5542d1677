"""Turns a Dataset into augmented training samples.

A *photo* is an image of the data set, and a *picture* is what the network sees. A picture is made of *tiles*,
each a warped view of one photo: usually one tile, and several in a mosaic. A *source* is the index of one of
the data sets that are mixed in training.
"""
