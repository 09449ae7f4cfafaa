from .algorithms.dqn.algorithm import PaperDQNConfig as PaperDQNConfig
from .algorithms.dqn.learner import DQNLearner as DQNLearner
from .algorithms.ppo.algorithm import PaperPPOConfig as PaperPPOConfig
from .algorithms.ppo.learner import PPOLearner as PPOLearner
from .algorithms.sac.algorithm import ArraySACConfig as ArraySACConfig
from .algorithms.sac.learner import SACLearner as SACLearner
from .algorithms.td3.algorithm import ADERConfig as ADERConfig
from .algorithms.td3.algorithm import DDPGConfig as DDPGConfig
from .algorithms.td3.algorithm import TD3Config as TD3Config
from .algorithms.td3.learner import TD3Learner as TD3Learner
from .audit.dataframes import audit_log as audit_log
from .connectors.configure import with_rewards as with_rewards
from .report.dataframes import load_results as load_results
from .rewards.base import Corrector as Corrector
from .rewards.base import Perturbation as Perturbation
from .rewards.bins import Bins as Bins
from .rewards.correctors.auto import AutoCorrector as AutoCorrector
from .rewards.correctors.drc import DRC as DRC
from .rewards.correctors.gdrc import GDRC as GDRC
from .rewards.correctors.mrc import MRC as MRC
from .rewards.correctors.re import RE as RE
from .rewards.correctors.sr import SR as SR
from .rewards.correctors.sr import SRW as SRW
from .rewards.transitions import Transitions as Transitions
from .wrappers.corrected_env import CorrectedEnv as CorrectedEnv
from .wrappers.perturbed_env import PerturbedEnv as PerturbedEnv

__version__: str
