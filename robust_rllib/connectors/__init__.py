"""The RLlib pieces that apply a perturbation on env runners and a corrector on the learner.

Noise belongs to the runner, because RLlib would give every runner the same connector state. The corrector belongs to
the learner, because RLlib drops a learner connector's state on restore.
"""
