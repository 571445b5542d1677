"""The Multistage Polymerization Network (Bai et al., 2021)."""
