"""Comparison, plots and the HTML report."""
