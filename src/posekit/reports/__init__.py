"""Tables, plots, error analysis and contact sheets."""
