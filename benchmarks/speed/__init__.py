"""How fast training and the commands are."""
