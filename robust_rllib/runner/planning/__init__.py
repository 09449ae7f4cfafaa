"""What is left of an experiment, and what it will cost."""
