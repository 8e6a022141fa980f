"""Seeded random graphs, run with every optimisation and without any. `python -m differential --help` tells more."""
