"""Checks and times a GPU back end. `make gpu-bundle` packs this for a machine that cannot build Stretto."""
