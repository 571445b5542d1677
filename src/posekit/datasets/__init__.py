"""Reads every label format into a Dataset, checks it, and sets photos aside for validation.

To follow a read, start at `load.load_dataset`. `formats` chooses a reader, and each reader has a module of
its own. Every reader feeds a `builder.DatasetBuilder`, which finds the photos and cleans the labels. Along
the way a `reading.Reading` collects faults, so that the user hears of all of them at once.
"""
