"""One trial, trained in this process."""
