"""The `review` command: a person answers the trials' questions, on a page or through a CSV file."""
