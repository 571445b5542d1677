"""The two papers' networks, losses and decoders."""
