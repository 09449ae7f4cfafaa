"""What a budget of checks is worth, on tasks whose detector or judge a policy can exploit."""
