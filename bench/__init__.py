"""Measures Stretto beside other inference engines; `python -m bench --help` lists the options."""
