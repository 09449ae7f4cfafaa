"""A corrector inside a Gymnasium wrapper, for anyone's trainer."""
