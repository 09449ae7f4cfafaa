import torch

from robust_rllib.networks.training import adam


def trained(make_optimizer):
    """Weights and moments, 1,200 steps after the first weight's gradient ceased, as a dead ReLU's does."""
    weights = torch.nn.Parameter(torch.tensor([1e-3, 1.0]))
    optimizer = make_optimizer([weights], lr=1e-3)
    for step in range(1210):
        weights.grad = torch.tensor([1.0 if step < 10 else 0.0, 0.5])
        optimizer.step()
    return weights.detach(), optimizer.state[weights]["exp_avg"]


def test_adam_drops_subnormal_moments_and_moves_weights_as_torch_does():
    weights, moments = trained(adam)
    stock_weights, stock_moments = trained(lambda parameters, lr: torch.optim.Adam(parameters, lr=lr, fused=True))
    assert 0 < stock_moments[0] < torch.finfo(torch.float32).tiny
    assert moments.tolist() == [0, stock_moments[1]]
    assert torch.equal(weights, stock_weights)


def test_adam_runs_its_hooks():
    weights, seen = torch.nn.Parameter(torch.ones(1)), []
    optimizer = adam([weights], lr=0.25)
    optimizer.register_step_post_hook(lambda *_: seen.append(round(weights.item(), 4)))
    for _ in range(2):
        weights.grad = torch.ones(1)
        optimizer.step()
    assert seen == [0.75, 0.5]
