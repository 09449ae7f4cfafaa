"""The public functions that the commands call. Each has a module, so that it imports no more than it needs."""
