"""From a Hydra config to a run: its identity and folder, its processes, and sweeps."""
