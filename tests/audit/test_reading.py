import json
import re
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from logs import PACKERS, clean_log, npz_of, zipped
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from robust_rllib.audit.logs import log as limits
from robust_rllib.audit.logs.files import open_log
from robust_rllib.audit.logs.log import of_frame
from robust_rllib.audit.logs.minari_datasets import ROLES
from robust_rllib.audit.logs.parsing import parse_log
from robust_rllib.audit.logs.roles import Request, Roles
from robust_rllib.errors import InputError

LOG = clean_log(600).assign(obs_mode=["eco", "full", "off"] * 200, obs_open=[True, False] * 300)
LOG.loc[5, "reward"] = np.nan
TEXT = LOG.to_csv(index=False)
EUROPEAN = LOG.to_csv(index=False, sep=";", decimal=",")
HEADER, BODY = TEXT.split("\n", 1)
NAMES = {"reward": "reward", "episode": "episode", "observations": ["obs_*"], "actions": ["push"]}


def read(log, missing=(), **names):
    return parse_log(log, Roles.of(log, Request(**NAMES | names)), missing)


def opened(tmp_path, content, name="log.csv", wanted="reward"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_log(tmp_path / name, wanted)


def assert_is_the_log(parsed):
    np.testing.assert_array_equal(parsed.readings, LOG.reward)
    rows = np.arange(len(LOG))
    np.testing.assert_array_equal(parsed.steps.features(rows), read(of_frame(LOG)).steps.features(rows))


AS_SAVED = {
    "plain": TEXT,
    "semicolons and decimal commas": EUROPEAN,
    "quoted decimal commas": LOG.to_csv(index=False, decimal=","),
    "tabs": LOG.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "bars": LOG.to_csv(index=False, sep="|"),
    "a comma in a name": LOG.assign(**{"air, inside": 1}).to_csv(index=False, sep=";"),
    "prose on several lines": LOG.assign(remark="a, b, c, d, e, f, g\n\n1, 2, 3, 4, 5, 6, 7, 8, 9\nx\nend").to_csv(),
    "a quote inside a cell": TEXT.replace("\n", ',5" pipe\n'),
    "everything": "\ufeff\r\n;;;;;;\r\n" + EUROPEAN.replace("\n", "\r\n") + ";;;;;;\r\n",
    "empty rows": f"\n{HEADER}\n\n" + BODY.replace("\n", "\n,,,,,,\n  \n\n", 3) + "\n\n",
    "spaces": TEXT.replace(",", ", "),
    "quotes": LOG.to_csv(index=False, quoting=1),
    "index": LOG.to_csv(),
    "words for missing": LOG.to_csv(index=False, na_rep="#N/A"),
    "minus sign": TEXT.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert_is_the_log(read(opened(tmp_path, text)))


def test_parquet_compression_and_a_declared_marker(tmp_path):
    assert_is_the_log(read(opened(tmp_path, LOG.astype({"obs_mode": "category"}).to_parquet(), "log.parquet")))
    for suffix, pack in PACKERS.items():
        assert_is_the_log(read(opened(tmp_path, pack(TEXT.encode()), f"log.csv.{suffix}")))
    for marker in ("ERR", "-6", "-9999"):
        assert_is_the_log(read(opened(tmp_path, LOG.to_csv(na_rep=marker)), [marker]))


def with_cell(column, text):
    return LOG.astype(object).assign(**{column: lambda log: log[column].mask(log.index == 9, text)}).to_csv(index=False)


def remarked(remarks, column=7):
    """With a column that holds these texts in these lines, as they are."""
    lines = enumerate((line.split(",") for line in TEXT.splitlines()), 1)
    return "".join(",".join([*cells[:column], remarks.get(at, "ok"), *cells[column:]]) + "\n" for at, cells in lines)


REFUSED = {
    "is empty": "",
    "has 0 rows": HEADER,
    "has 3 rows, too few": LOG[:3].to_csv(),
    "cannot be read as CSV in UTF-8": TEXT.encode("utf-16"),
    "row 9 of 'reward', counting from 0, is 'ERR'": with_cell("reward", "ERR"),
    "row 9 of 'obs_x', counting from 0, is '3 kW'": with_cell("obs_x", "3 kW"),
    "is '1,234.5', which is not a number": with_cell("reward", "1,234.5"),
    "a comma, as 1,234 in row 9 of 'push', and with a point": with_cell("push", "1,234"),
    "1,234 in row 0 of 'reward' may be a decimal or thousands": "episode;obs_x;push;reward\n" + "1;2;3;1,234\n" * 600,
    "line 602 of log.csv has 2 values, and the header has 7: 'Total,12'": TEXT + "Total,12\n",
    "line 6 of log.csv has 9 values": remarked({2: '"two\nlines"\n', 4: "a,b"}),
    "line 551 of log.csv has a quote that is not closed": remarked({551: '"door open'}),
    "line 601 of log.csv has a quote that is not closed": remarked({601: '"door open'}),
    "line 20 of log.csv has a quote that is not closed": remarked({20: '"door open', 50: '"door shut'}),
    "joins lines 20 to 50 into one row": remarked({20: '"door open', 50: 'pipe of 5"'}),
    "joins lines 20 to 21 into one row": remarked({20: '"open, again', 21: '5"'}, 0),
    "header of log.csv run from line 1 to 3": remarked({1: '"remark', 3: '5"'}),
    "It holds numbers, so the file seems to have no header": BODY,
    "If line 3 is the header, delete the lines above it, or give --skip-lines 2": f"Plant 3, 2024\n\n{TEXT}",
    "give --skip-lines 1": f"sep=;\n{EUROPEAN}",
    "Part the names by commas, semicolons, tabs or bars": TEXT.replace(",", " "),
    "Remove that row of totals": f"{TEXT}15,1,2,3,{LOG.reward.sum():.2f},Total,\n",
    "2 columns named 'obs_x'": TEXT.replace("obs_y", "obs_x"),
    "already has a column 'suspicion'": LOG.assign(suspicion=0).to_csv(),
    "'obs_time' has over 500 different texts": LOG.assign(obs_time=pd.date_range("2020", periods=600)).to_csv(),
    "row 9 of 'episode', counting from 0, is empty": with_cell("episode", ""),
    "looks like a flag": LOG.assign(episode=LOG.index % 100 == 99).to_csv(),
    "'obs_x' has no values": LOG.assign(obs_x=None).to_csv(),
    "The emptiest column is 'obs_y'": LOG.assign(obs_y=LOG.obs_y[:50]).to_csv(),
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_file_that_cannot_be_read_surely_is_refused(tmp_path, message, content):
    with pytest.raises(InputError, match=re.escape(message)):
        read(opened(tmp_path, content))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"reward": "rewrad"}, "no column 'rewrad'. Did you mean 'reward'?"),
        ({"actions": ["Push"]}, "Did you mean 'push'?"),
        ({"observations": ["ob_x*"]}, "Did you mean 'obs_x'?"),
        ({"observations": ["obs_x,reward"]}, "'reward' is given both for the reward and for the observations"),
        ({"next_observations": ["obs_y"]}, "3 observations and 1 next ones"),
    ],
)
def test_columns_that_do_not_fit_are_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(opened(tmp_path, EUROPEAN, wanted=names.get("reward", "reward")), **names)


def test_a_glob_passes_over_the_columns_with_another_role():
    log = of_frame(pd.DataFrame(columns=["s[0]", "s[1]", "s[0]_next", "s[1]_next", "a", "r", "true", "run"]))
    given = {"reward": "r", "episode": "run", "trusted": ["true"], "actions": ["a"]}
    roles = Roles.of(log, Request(**given, observations=["*"], next_observations=["s[?]_next"]))
    assert (roles.observations, roles.next_observations) == ([0, 1], [2, 3])


def test_the_limits_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 4000)
    for content, name in (TEXT, "log.csv"), (LOG.to_parquet(), "log.parquet"):
        with pytest.raises(InputError, match=r"too large.*4,000 values"):
            read(opened(tmp_path, content, name))


def test_each_entry_of_a_list_counts_before_any_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 50_000)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    monkeypatch.delattr(np.lib.format, "read_array")
    log = LOG.assign(image=[[[0] * 10] * 10] * 600)
    arrays = npz_of(reward=LOG.reward, image=np.zeros((600, 10, 10)))
    for content, name in (log.to_parquet(), "log.parquet"), (arrays, "log.npz"):
        with pytest.raises(InputError, match="too large"):
            opened(tmp_path, content, name)
    with pytest.raises(InputError, match="too large"):
        of_frame(log)


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize(
    ("filling", "times", "message"),
    [(" " * 1999 + "\n", 1500, "too large"), ("\n", 3000, "too large"), ("0", 2_000_000, "characters or more")],
    ids=["bytes", "empty rows", "one line"],
)
def test_what_a_file_unpacks_to_counts_against_the_limits(tmp_path, monkeypatch, suffix, filling, times, message):
    monkeypatch.setattr(limits, "MAX_BYTES", 2_500_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 3000)
    with pytest.raises(InputError, match=message):
        read(opened(tmp_path, PACKERS[suffix]((TEXT + filling * times).encode()), f"log.csv.{suffix}"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.zip", zipped({"a.csv": TEXT, "b.csv": TEXT, "__MACOSX/._a.csv": ""}), "holds 2 files. Unpack it"),
        ("log.zip", zipped({"a.csv": TEXT}, zipfile.ZIP_BZIP2), "usual method, deflate"),
        ("log.csv.xz", PACKERS["xz"](TEXT.encode())[:-30], "Check that it is whole"),
        ("log.csv.gz", PACKERS["gz"](TEXT.encode())[:-30], "Check that it is whole"),
        ("log.npz", npz_of(rewards=LOG.reward), "no array 'reward'. Did you mean 'rewards'"),
        ("log.npz", npz_of(reward=LOG.reward.astype(object)), "leaves out 'reward' (pickled objects)"),
        ("log.npz", npz_of(reward=LOG.reward, episode=np.zeros(601)), "leaves out 'episode' (float64 of shape (601,))"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_holds_no_one_table_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(opened(tmp_path, content, name))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_minari_dataset(tmp_path, data_format):
    env, episodes = gym.make("Blackjack-v1"), []
    env.action_space.seed(0)
    for seed in range(400):
        seen, steps = [env.reset(seed=seed)[0]], []
        while not (steps and steps[-1][2]):
            observation, *rest, _ = env.step(action := env.action_space.sample())
            seen.append(observation)
            steps.append((action, *rest))
        episodes.append(
            EpisodeBuffer(
                seed,
                seed,
                None,
                tuple(map(np.array, zip(*seen, strict=True))),
                *map(np.array, zip(*steps, strict=True)),
            )
        )
    storage = MinariStorage.new(tmp_path / "data", env.observation_space, env.action_space, data_format=data_format)
    storage.update_episodes(episodes)
    described = json.loads((tmp_path / "data/metadata.json").read_text())
    described |= {"dataset_id": "cards/random-v0", "minari_version": "0.5.0"}
    (tmp_path / "data/metadata.json").write_text(json.dumps(described))

    log = open_log(tmp_path, "reward")
    table = pd.concat(batch.to_pandas() for batch in log.batches())
    assert table["observation.0"].tolist() == [value for each in episodes for value in each.observations[0][:-1]]
    assert table["next_observation.0"].tolist() == [value for each in episodes for value in each.observations[0][1:]]
    parsed = read(log, **ROLES)
    assert parsed.readings.tolist() == [reward for each in episodes for reward in each.rewards]
    assert (parsed.steps.ends.sum(), parsed.steps.observations.width, parsed.steps.actions.width) == (400, 3, 2)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (3 - 2 * LOG.reward, "repeats the reward, so"),
        (LOG.reward.shift(), "repeats the reward, a step later"),
        (LOG.reward.fillna(0).cumsum().shift(fill_value=0), "as a running total does"),
    ],
    ids=["scaled", "later", "total"],
)
def test_an_input_that_repeats_the_reward_is_refused(column, message):
    with pytest.raises(InputError, match=f"'obs_cost' .*{message}"):
        read(of_frame(LOG.assign(obs_cost=column)))
