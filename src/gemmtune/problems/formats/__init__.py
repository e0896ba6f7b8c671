"""One reader for each workload format. `recognise.read_file` chooses among them."""
