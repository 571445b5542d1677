"""The pose estimation methods, PPN and MPN: their networks, losses and decoders, and what they share."""
