"""What is found out before anything trains. None of it starts Ray."""
