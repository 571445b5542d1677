"""The papers' tables and users' own, from run folders to Markdown, LaTeX, CSV and plots."""
