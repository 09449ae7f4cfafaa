"""What each metric of a trial's curve means. All are in the environment's units, whatever `normalize` does.

A trial logs a row for each iteration, which is one batch for PPO, and about 1,000 steps with replay. A metric is
missing from a row where it has no value, such as a return when no episode ended. K stands for a bin, and N for a number
of bins.
"""

METRICS = {
    "Every trial": {
        "env_steps": "The steps taken so far.",
        "timestamp": "When the iteration ended, in seconds since 1970.",
        "observed_return": "The mean return, by the readings, of the training episodes that ended.",
        "corrected_return": "The same, by the corrected rewards.",
        "episodes": "How many training episodes ended.",
        "episode_length": "Their mean number of steps.",
        "fall_rate": "The share of them that terminated before the time limit.",
        "missing_share": "The share of readings that were NaN. They count as 0 in observed returns and errors.",
        "evaluation_return": "With `evaluation.every`, the mean return of an evaluation.",
        "evaluation_cut_episodes": "How many of its episodes were cut, if any were.",
        "evaluation_missing_share": "The share of its rewards that were missing, if any were.",
        "steps_per_cpu_second": "The speed of training.",
    },
    "With a perturbation or `true_reward`": {
        "clean_return": "The mean return, by the clean reward, of the training episodes that ended.",
        "observed_error": "The mean distance between a reading and its clean reward.",
        "reward_error": "The same after correction. With replay, both errors are of the sampled steps.",
        "outside_range": "The share of clean rewards outside `reward_range`.",
        "bin_frequency_K": "The share of clean rewards in that bin of the noise, for up to 32 bins.",
        "bin_accuracy_K": "The share of those that are in the bin after correction.",
    },
    "With trusted rewards": {
        "trusted_rewards": "How many there have been so far.",
        "estimated_return": "From a random sample of them, the true return of the training episodes that ended.",
    },
    "With a corrector": {
        "changed_share": "The share of rewards that it moved by over 1% of the readings' standard deviation.",
        "estimated_noise": "The mean distance by which it moved a reward.",
        "critic_loss": "Its loss after the update. MRC's is a log-likelihood, and can be negative.",
        "critic_bins": "The number of bins that GDRC has chosen.",
        "critic_loss_N": "The loss of GDRC's candidate with that many bins.",
        "critic_votes_N": "That candidate's votes.",
        "critic_range_low": "The lower end of GDRC's range, or the lower limit of `clip`.",
        "critic_range_high": "The upper one.",
        "critic_usable": "1 if SR's matrix can be inverted.",
        "critic_cells": "How many cells SR has seen.",
        "critic_noise_rate": "The share of readings that SR, MRC or `auto` takes to be off. Scatter does not count.",
        "critic_peak_width": "The standard deviation of the main peak of MRC's errors. It estimates plain noise.",
        "critic_peak_is_noise": "1 if MRC takes that width for noise, and 0 if for its own error.",
        "critic_teeth": "How many sharp peaks MRC's errors have, the true one included.",
        "critic_corrects": "1 while `auto` changes any readings.",
    },
    "By algorithm": {
        "policy_loss": "The policy's loss at the iteration's last update.",
        "value_loss": "The same for PPO's value network.",
        "q_loss": "The same for the critics.",
        "kl": "PPO's approximate KL divergence at its last check.",
        "policy_steps": "How many gradient steps PPO's policy took.",
        "entropy": "The mean entropy of PPO's policy, in nats.",
        "clip_fraction": "The share of rows whose ratio was beyond `clip_param`.",
        "explained_variance": "The share of its targets' variance that PPO's value predicted before the update.",
        "q_mean": "The mean value that the critics give.",
        "q_spread": "Half of the mean difference between the two critics of TD3 or ADER.",
        "q_bias": "The mean value less the discounted return that followed, so it includes the cost of exploring.",
        "eta": "The weight of the critics' disagreement in TD3 and ADER.",
        "temperature": "SAC's temperature.",
        "steps_without_gradient": "The steps at which a loss of your own had no gradient, if any did.",
    },
}
