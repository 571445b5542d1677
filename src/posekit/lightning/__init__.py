"""LightningModules, LightningDataModules and callbacks, which work with a stock Trainer."""
