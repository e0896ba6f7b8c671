"""Search, confirmation, the worker process and the journal."""
