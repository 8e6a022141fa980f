"""Everything that imports PyTorch. The rest of the package imports this only when it is used."""
