"""The plots. Each is a function from `Findings` to a figure."""
