"""The perturbations, which turn clean rewards into observed ones."""
