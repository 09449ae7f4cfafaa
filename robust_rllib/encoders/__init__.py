"""The networks that read an observation ahead of the perceptron: the CNN, and a user's own."""
