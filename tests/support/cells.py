"""What a user writes in a notebook's cells."""

WALK = '''
STEP = 1.0

class Walk(gym.Env):
    """Pays STEP times `gain` on every step, whatever is done."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(2)
    made = 0

    def __init__(self, gain=1.0):
        Walk.made += 1
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), STEP * self.gain, False, False, {}

gym.register("Walk-v0", lambda **keys: Walk(**keys), max_episode_steps=10, kwargs={"gain": 2.0})
'''
SHRINK = '''
WEIGHTS = np.array([0.25, 0.75])
KINDS = {"low", "high", "middle"}
CACHE = {}

@functools.cache
def limit(count):
    return 3.0 if count < 1 else limit(count - 1)

def shrunk(rewards, by=0.5):
    # towards zero
    try:
        return np.clip(rewards * by, a_min=-limit(2), a_max=limit(2))
    except KeyError:
        pass

@dataclasses.dataclass
class Tally:
    steps: int = 0

class Mode(enum.Enum):
    SOFT = 1

class Base(Corrector):
    share = 0.1

    def update(self, fresh):
        self.tally.steps += len(fresh.rewards)
        return {"steps": self.tally.steps}

class Shrink(Base):
    """Halves each reward."""

    def __init__(self, floor=0.0):
        CACHE[len(CACHE)] = floor
        self.tally, self.mode = Tally(), Mode.SOFT

    @functools.cached_property
    def weight(self):
        return WEIGHTS.sum() if "low" in KINDS and "a" not in {"b", "c", "d"} else None

    @property
    def unused(self):
        """Its docstring."""
        return self.share

    def correct(self, batch):
        """Of a batch."""
        return shrunk(batch.rewards) * self.weight
'''
