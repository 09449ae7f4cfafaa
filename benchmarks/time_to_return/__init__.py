"""CPU-seconds until a policy earns a stated return: the recommended learner against its peers."""
