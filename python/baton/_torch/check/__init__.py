"""Compares an imported model with the module itself, on the example."""
